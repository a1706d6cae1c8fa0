import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import type { Client } from '@temporalio/client';
import { loadSettings } from '../config/settings.ts';
import { type DetachInput, detachRequest, subjectOf } from '../contract/detach-request.ts';
import { MAX_REQUEST_BYTES, MAX_VOLUMES, uuid, wwid } from '../contract/names.ts';
import { isOpen } from '../contract/report.ts';
import type { VolumeRequest } from '../contract/volume.ts';
import { parseConnectionInfoFile } from '../openstack/connection-info.ts';
import { codeOf, InputError, UnavailableError, validate } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { withClient } from '../work/connection.ts';
import { describeIfFound, submitDetach, toWork, type Work } from '../work/work.ts';
import { askPlan, showPlan } from './detach-dry-run.ts';
import { follow } from './follow.ts';
import { consentOf, operator, type WorkOptions, waitLimitOf } from './options.ts';
import { EXIT, type ExitCode, worstExit } from './output.ts';

interface DetachOptions extends WorkOptions {
  connectionInfo?: string;
  wwid?: string[];
  force?: boolean;
  reason?: string;
}

export async function run(instance: string | undefined, options: DetachOptions): Promise<ExitCode> {
  const settings = loadSettings(options);
  const waitLimit = waitLimitOf(options);
  const origin = operator();
  if (options.reason !== undefined && !options.force) throw new InputError('--reason goes with --force');
  const input: DetachInput = {
    format: 1,
    host: settings.DEFAULT.host,
    instance: instance === undefined ? undefined : validate(uuid, instance, 'INSTANCE'),
    volumes: await volumesOf(options),
    ticket: randomUUID(),
    requestedAt: Date.now(),
    acceptedAt: 'start',
    force: options.force ? consentOf(options.reason ?? 'unmoor detach --force') : undefined,
    origin,
  };
  if (!input.instance && input.volumes.length === 0) {
    throw new InputError('name an INSTANCE, --connection-info or --wwid');
  }

  return withClient(settings, async (client) => {
    if (options.dryRun) return showPlan(client, input, options);
    const earlier = await earlierDetach(client, input);
    const workflowIds = [await submitDetach(client, input)];
    const newVolumes = earlier ? await attachedSince(client, input, earlier) : [];
    for (const volume of newVolumes ?? []) {
      workflowIds.push(await submitDetach(client, { ...input, volumes: [volume], ticket: randomUUID() }));
    }
    const exit = await follow(client, workflowIds, { ...options, waitLimit });
    const unverified = newVolumes === undefined && waitLimit !== 'none';
    return unverified ? worstExit([exit, EXIT.waiting]) : exit;
  }).catch(async (error: unknown) => {
    if (!input.force) throw error;
    const { forceHere } = await import('./force-here.ts');
    return forceHere(error, options, () => [input]);
  });
}

/** An open detach of all the instance's volumes, which has listed them already. */
async function earlierDetach(client: Client, input: DetachInput): Promise<Work | undefined> {
  if (input.volumes.length > 0) return undefined;
  const description = await describeIfFound(client, detachRequest(input).workflowId);
  if (description?.status.name !== 'RUNNING') return undefined;
  const work = toWork(description);
  // A detach that is still looking for its volumes has one item, the instance itself.
  const hasFoundVolumes = work.items.some(({ subject }) => subject !== input.instance);
  return hasFoundVolumes ? work : undefined;
}

/** The volumes that the earlier detach does not cover, or undefined if the host can't be asked. */
async function attachedSince(client: Client, input: DetachInput, earlier: Work): Promise<VolumeRequest[] | undefined> {
  const covered = new Set(earlier.items.filter(isOpen).map(({ subject }) => subject));
  const plans = await askPlan(client, input).catch((error: unknown): undefined => {
    if (!(error instanceof UnavailableError)) throw error;
    note(`Joined the open detach, but cannot look for volumes attached since it began: ${error.message}.`);
    note(`Once that is fixed, run this again: unmoor detach ${input.instance} --host ${input.host}`);
  });
  return plans
    ?.filter(({ subject, devices, ending }) => !covered.has(subject) && devices.length > 0 && !ending)
    .map(({ subject, wwid }) => ({ volumeId: subject, wwid, addresses: [] }));
}

async function volumesOf({ connectionInfo: file, wwid: names = [] }: DetachOptions): Promise<VolumeRequest[]> {
  const source = file === '-' ? 'standard input' : `${file}`;
  const described = file === undefined ? [] : parseConnectionInfoFile(await readBounded(file, source), source);
  const wwids = names.map((name) => validate(wwid, name, '--wwid'));
  // One connection_info that lacks a WWID, with one --wwid, is one volume.
  const [first] = described;
  if (first && described.length === 1 && wwids.length === 1 && !first.wwid) return [{ ...first, wwid: wwids[0] }];

  const volumes = new Map<string, VolumeRequest>();
  for (const volume of [...described, ...wwids.map((name) => ({ wwid: name, addresses: [] }))]) {
    const subject = subjectOf(volume);
    const duplicate = volumes.get(subject);
    if (duplicate && volume.addresses.length > 0 && JSON.stringify(duplicate) !== JSON.stringify(volume)) {
      throw new InputError(`${source}: volume ${subject} is described twice, differently`);
    }
    volumes.set(subject, duplicate ?? volume);
  }
  if (volumes.size > MAX_VOLUMES) throw new InputError(`more than ${MAX_VOLUMES} volumes in one request`);
  return [...volumes.values()];
}

function readBounded(file: string, source: string): Promise<string> {
  async function* bounded(): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      size += chunk.length;
      if (size > MAX_REQUEST_BYTES) throw new InputError(`${source}: larger than 1 MB`);
      yield chunk;
    }
  }
  return text(bounded()).catch((error: unknown) => {
    if (error instanceof InputError) throw error;
    throw new InputError(`--connection-info: cannot read ${source}: ${codeOf(error)}`);
  });
}
