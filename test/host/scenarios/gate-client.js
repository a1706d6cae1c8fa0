// Gates for the host workers that run from the checkout.
import { Worker } from '@temporalio/worker';
import { gateWorkers } from './gated-worker.js';

export const obeyGates = (port) => gateWorkers(Worker, port);

// A worker that is a process of its own loads this file with --import.
if (process.env.GATE_PORT) obeyGates(Number(process.env.GATE_PORT));
