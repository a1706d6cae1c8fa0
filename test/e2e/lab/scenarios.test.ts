// The scenarios that CI runs on a real kernel, in one boot.
import { CORE_SCENARIOS } from '../../host/scenarios/table.ts';
import { runInLab } from './run-scenarios.ts';

runInLab(CORE_SCENARIOS);
