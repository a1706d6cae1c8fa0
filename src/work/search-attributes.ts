import type { NativeConnection } from '@temporalio/worker';
import { ATTRIBUTES } from '../contract/messages.ts';
import { messageOf, UnavailableError } from '../util/errors.ts';
import { INDEXED_VALUE_TYPE } from './temporal-enums.ts';

type Operator = Pick<NativeConnection, 'operatorService'>;

export async function missingSearchAttributes(
  { operatorService }: Operator,
  namespace: string,
): Promise<{ name: string; type: keyof typeof INDEXED_VALUE_TYPE }[]> {
  const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
  return Object.values(ATTRIBUTES).filter(({ name }) => !(name in customAttributes));
}

/** A workflow that sets an unregistered attribute hangs silently, so no worker starts without them. */
export async function registerSearchAttributes(connection: Operator, namespace: string): Promise<void> {
  const missing = await missingSearchAttributes(connection, namespace);
  if (missing.length === 0) return;
  const searchAttributes = Object.fromEntries(missing.map(({ name, type }) => [name, INDEXED_VALUE_TYPE[type].value]));
  try {
    await connection.operatorService.addSearchAttributes({ namespace, searchAttributes });
  } catch (error) {
    const names = missing.map(({ name }) => name).join(', ');
    throw new UnavailableError(`namespace ${namespace} lacks the search attributes ${names}: ${messageOf(error)}`);
  }
}
