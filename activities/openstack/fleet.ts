import type { ComputeHost } from '../../src/contract/host-report.ts';
import type { CloudSource } from '../../src/openstack/cinder-check.ts';
import { required } from '../../src/openstack/cloud.ts';
import type { Logger } from '../../src/util/log.ts';
import { activity } from '../context.ts';
import { type CloudStepInput, stepInput } from './cinder.ts';

export interface FleetActivities {
  listComputeHosts(input: CloudStepInput): Promise<ComputeHost[]>;
}

export function fleetActivities(cloud: CloudSource, log: Logger): FleetActivities {
  return { listComputeHosts: activity(log, stepInput, () => required(cloud()).nova.fleet()) };
}
