import { connect } from 'node:net';
import { json } from 'node:stream/consumers';
import { cinderHookSocketPath } from '../../src/cinder-hook/server.ts';
import type { Deployment } from './deployment.ts';

/** Sends one request to the control worker, as the Cinder hook does. */
export const askHook = ({ settings }: Deployment, request: object): Promise<Record<string, string>> =>
  json(connect(cinderHookSocketPath(settings())).end(`${JSON.stringify({ format: 1, ...request })}\n`));
