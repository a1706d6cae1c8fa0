// The iSCSI and Fibre Channel scenarios that CI leaves to the simulator, on a real kernel.
import { MORE_SCSI } from '../../host/scenarios/table.ts';
import { runInLab } from './run-scenarios.ts';

runInLab(MORE_SCSI);
