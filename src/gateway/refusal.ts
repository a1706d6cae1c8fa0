import { GRPC_STATUS } from '../work/temporal-enums.ts';

/** A call that the gateway answers itself. The message goes to the client and to the log. */
export class Refusal extends Error {
  override name = 'Refusal';
  readonly code: number;

  constructor(message: string, code: number = GRPC_STATUS.permissionDenied) {
    super(message);
    this.code = code;
  }
}

/** A refusal that healthy clients meet too, so it is not worth a warning. */
export class RoutineRefusal extends Refusal {}

/** A client's text, made short and printable for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 120));
}
