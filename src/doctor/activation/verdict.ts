import type { DeviceNames } from './guest-devices.ts';

/** Whether the host would activate what it finds on a guest's volume. */
export type Exposure = { kind: 'safe'; reason: string } | { kind: 'exposed'; example: string };

export const safe = (reason: string): Exposure => ({ kind: 'safe', reason });
export const exposed = ([example]: DeviceNames): Exposure => ({ kind: 'exposed', example });
