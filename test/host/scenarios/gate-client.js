// Gates for the host workers that run in the test's own process.
import { Worker } from '@temporalio/worker';
import { gateWorkers } from './gated-worker.js';

export const obeyGates = (port) => gateWorkers(Worker, port);
