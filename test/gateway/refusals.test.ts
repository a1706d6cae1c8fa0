// What a certificate can't do through the gateway, on a real Temporal. compute-1 is a prefix of its neighbour's name.
import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { defaultPayloadConverter, defineSearchAttributeKey } from '@temporalio/common';
import proto from '@temporalio/proto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deleteRequest } from '../../src/contract/delete-request.ts';
import { detachRequest } from '../../src/contract/detach-request.ts';
import { ATTRIBUTES, CONTROL_QUEUE, hostQueue } from '../../src/contract/messages.ts';
import { finishRequest } from '../../src/contract/nova-operations.ts';
import { startOptions } from '../../src/contract/request.ts';
import { rollbackRequest } from '../../src/contract/rollback-request.ts';
import { MOST_OPEN, RATES } from '../../src/gateway/allowance.ts';
import { HOST_CALLS } from '../../src/gateway/host-calls.ts';
import { READ_ONLY_CALLS } from '../../src/gateway/read-only-calls.ts';
import { lastPolls } from '../../src/work/control-presence.ts';
import { findWork } from '../../src/work/find-work.ts';
import { describeIfFound, submit, submitDetach } from '../../src/work/work.ts';
import { type Deployment, deploy } from '../support/deployment.ts';
import { detachOn, frame, type GatewayRig, gatewayRig, type Holder, pollRequest, rawCall, SERVICE } from './rig.ts';

const { v1: api } = proto.temporal.api.workflowservice;
const namespace = 'default';
const [INVALID, NOT_FOUND, DENIED, EXHAUSTED] = [3, 5, 7, 8];

let cloud: Deployment;
let rig: GatewayRig;
let host: Holder;
let neighbour: Holder;
let reader: Holder;
/** An open detach of compute-10's. No control worker runs, so every history holds only what a client sent. */
let theirs: string;

beforeAll(async () => {
  cloud = await deploy();
  rig = await gatewayRig(cloud);
  await rig.start();
  host = await rig.holder('compute-1');
  neighbour = await rig.holder('compute-10');
  reader = await rig.holder('alice', { unit: 'unmoor-read-only' });
  theirs = await submitDetach(neighbour.client, detachOn('compute-10'));
});
afterAll(async () => {
  await rig.close();
  await cloud.close();
});

const payloads = (...values: unknown[]) => ({
  payloads: values.map((value) => defaultPayloadConverter.toPayload(value)),
});
const eventsOf = async (id: string) => (await cloud.client.workflow.getHandle(id).fetchHistory()).events;
const exists = async (id: string) => Boolean(await describeIfFound(cloud.client, id));
const firstValue = ({ payloads: [first] }) => defaultPayloadConverter.fromPayload(first);

async function expectRefused(call: Promise<unknown>, why: string, code = DENIED) {
  const outcome = await call.then(
    () => 'it was allowed',
    (error) => error.cause ?? error,
  );
  expect(outcome).toMatchObject({ code, details: expect.stringContaining(why) });
}

/** A start of compute-1's own, as it goes over the wire. */
function ownStart(changes: object = {}, input = detachOn('compute-1')) {
  return {
    namespace,
    workflowId: detachRequest(input).workflowId,
    workflowType: { name: 'detachInstance' },
    taskQueue: { name: CONTROL_QUEUE },
    input: payloads(input),
    requestId: randomUUID(),
    ...changes,
  };
}

/** Does what a control worker would: schedules one step for each of these hosts. */
async function scheduleSteps(hosts: string[], step = 'ping') {
  const { client } = cloud;
  const [workflowId, name] = [randomUUID(), randomUUID()];
  await client.workflow.start('anyWorkflow', { workflowId, taskQueue: name });
  const { taskToken } = await poll(cloud, name, 'pollWorkflowTaskQueue');
  const commands = hosts.map((each) => ({
    commandType: 1,
    scheduleActivityTaskCommandAttributes: {
      activityId: each,
      activityType: { name: step },
      taskQueue: { name: hostQueue(each) },
      startToCloseTimeout: { seconds: 600 },
    },
  }));
  await client.workflowService.respondWorkflowTaskCompleted({ namespace, taskToken, commands });
  const pending = async () => (await client.workflow.getHandle(workflowId).describe()).raw.pendingActivities;
  return { workflowId, pending: async () => (await pending()).map(({ activityId }) => activityId).sort() };
}

function poll({ client }: Pick<Holder, 'client'>, name: string, call = 'pollActivityTaskQueue') {
  return client.withDeadline(Date.now() + 20_000, () =>
    client.workflowService[call]({ namespace, taskQueue: { name } }),
  );
}

describe("a host's start", () => {
  const origin = { by: 'a test' };
  test.for([
    deleteRequest({ format: 1, volumeId: randomUUID(), cinderCheck: 'skipped', origin }),
    rollbackRequest({ format: 1, instance: randomUUID(), ticket: 'a', requestedAt: 1, origin }),
  ])('of $workflowType is refused and logged', async (request) => {
    const why = `a host may start only its own detaches, not "${request.workflowType}"`;
    await expectRefused(submit(host.client, request), `refused StartWorkflowExecution from host compute-1: ${why}`);
    await expectRefused(submit(host.client, request, { name: 'retry', input: 1 }), why);
    expect(await exists(request.workflowId)).toBe(false);
    expect(rig.lines.at(-1)).toMatchObject({
      msg: 'refused a call',
      client: 'host compute-1',
      serial: host.serial,
      from: '127.0.0.1',
      call: 'SignalWithStartWorkflowExecution',
      reason: expect.stringContaining(why),
    });
  });

  const twoInputs = payloads(detachOn('compute-1'), { forces: {} });
  const callback = { nexus: { url: 'http://127.0.0.1:1/' } };
  const link = { workflowEvent: { namespace, workflowId: 'other', runId: randomUUID() } };
  test.for([
    ['another type under its own id', { workflowType: { name: 'deleteVmaxVolume' } }, 'only its own detaches'],
    ["a neighbour's id", { workflowId: 'detach:compute-10:a:b' }, "not one of that host's own"],
    ["a delete's id", { workflowId: `delete:${randomUUID()}` }, "not one of that host's own"],
    ['a detach under the id of a dry run', { workflowId: 'plan:compute-1:a' }, "not one of that host's own"],
    ['another host in its input', { input: payloads(detachOn('compute-10')) }, 'volumes from "compute-10"'],
    ['a second input', { input: twoInputs }, 'exactly one input'],
    ['a later format', { input: payloads({ ...detachOn('compute-1'), format: 2 }) }, 'upgrade the gateway'],
    ['another task queue', { taskQueue: { name: 'unmoor-delete' } }, 'taskQueue.name'],
    ['another namespace', { namespace: 'temporal-system' }, 'only the namespace default'],
    ['terminate-if-running', { workflowIdReusePolicy: 4 }, 'workflowIdReusePolicy'],
    ['terminate-existing', { workflowIdConflictPolicy: 3 }, 'workflowIdConflictPolicy'],
    ['a cron schedule', { cronSchedule: '* * * * *' }, 'cronSchedule'],
    ['a retry policy', { retryPolicy: { maximumAttempts: 9 } }, 'retryPolicy'],
    ['a delay', { workflowStartDelay: { seconds: 9 } }, 'workflowStartDelay'],
    ['a link', { links: [link] }, 'links'],
  ] as const)('with %s is refused', async ([, changes, why]) => {
    const request = ownStart(changes);
    await expectRefused(host.service.startWorkflowExecution(request), why);
    await expectRefused(host.service.signalWithStartWorkflowExecution({ ...request, signalName: 'retry' }), why);
    expect(await exists(request.workflowId)).toBe(false);
  });

  test('with a callback is refused', () =>
    expectRefused(host.service.startWorkflowExecution(ownStart({ completionCallbacks: [callback] })), 'Callbacks'));

  test('is recorded as a direct one is, whatever memo, attributes, headers and origin it claims', async () => {
    const claimed = 'admin [from controller-1]';
    const input = detachOn('compute-1', { origin: { by: claimed }, force: { reason: 'why not', by: claimed } });
    const request = detachRequest({ ...input, somethingNew: true });
    await host.client.workflow.start('detachInstance', {
      ...startOptions(request),
      memo: { report: { items: 'broken' }, queue: { array: '000197800123' } },
      typedSearchAttributes: [
        { key: ATTRIBUTES.host, value: 'compute-10' },
        { key: ATTRIBUTES.array, value: '000197800123' },
      ],
      staticSummary: '[click](http://127.0.0.1:1/)',
      priority: { priorityKey: 1 },
      workflowRunTimeout: '9d',
    });
    const withHeader = ownStart({ header: { fields: { a: payloads(1).payloads[0] } }, requestEagerExecution: true });
    expect((await host.service.startWorkflowExecution(withHeader)).eagerWorkflowTask).toBeNull();
    expect((await eventsOf(withHeader.workflowId))[0].workflowExecutionStartedEventAttributes.header).toBeNull();

    const by = `${claimed} [from compute-1]`;
    const vouched = { ...input, origin: { by }, force: { ...input.force, by } };
    await submit(cloud.client, { ...detachRequest(vouched), workflowId: 'direct' });
    const [through, direct] = await Promise.all(
      [request.workflowId, 'direct'].map(async (id) => (await eventsOf(id))[0]),
    );
    const [started, expected] = [through, direct].map((event) => event.workflowExecutionStartedEventAttributes);
    expect(firstValue(started.input)).toEqual(vouched);
    expect(started.identity).toMatch(/ \[from compute-1\]$/);
    for (const field of ['memo', 'searchAttributes', 'priority', 'workflowRunTimeout', 'workflowTaskTimeout']) {
      expect(started[field], field).toEqual(expected[field]);
    }
    expect(through.userMetadata).toEqual(direct.userMetadata);
  });
});

describe("another host's work", () => {
  test('cannot be read, signalled, cancelled or joined', async () => {
    const before = await eventsOf(theirs);
    const execution = { workflowId: theirs };
    const calls = {
      describeWorkflowExecution: { execution },
      getWorkflowExecutionHistory: { execution },
      queryWorkflow: { execution, query: { queryType: '__stack_trace' } },
      signalWorkflowExecution: { workflowExecution: execution, signalName: 'retry' },
      signalWithStartWorkflowExecution: ownStart({ workflowId: theirs, signalName: 'retry' }),
      requestCancelWorkflowExecution: { workflowExecution: execution },
    };
    for (const [call, request] of Object.entries(calls)) {
      await expectRefused(host.service[call]({ namespace, ...request }), "is not one of that host's own detaches");
    }
    expect(await eventsOf(theirs)).toEqual(before);
  });

  test("cannot be read with a page token of its history, whoever's it was", async () => {
    const own = await submitDetach(host.client, detachOn('compute-1'));
    for (const id of [own, theirs]) await cloud.client.workflow.getHandle(id).signal('retry');
    const page = ({ service }, workflowId: string, nextPageToken?: Uint8Array) =>
      service.getWorkflowExecutionHistory({ namespace, execution: { workflowId }, maximumPageSize: 1, nextPageToken });
    for (const holder of [neighbour, { service: cloud.client.workflowService }]) {
      const { nextPageToken } = await page(holder, theirs);
      await expectRefused(page(host, own, nextPageToken), 'did not give it that page token');
      await expectRefused(page(reader, own, nextPageToken), 'did not give it that page token');
    }
    for (const holder of [host, reader]) {
      const second = await page(holder, own, (await page(holder, own)).nextPageToken);
      expect(second.history.events[0].workflowExecutionSignaledEventAttributes.signalName).toBe('retry');
    }
  });

  test('is in no listing', async () => {
    const own = await submitDetach(host.client, detachOn('compute-1'));
    const typedSearchAttributes = [{ key: defineSearchAttributeKey('UnmoorHost', 'KEYWORD'), value: 'compute-1' }];
    await cloud.client.workflow.start('other', { workflowId: 'about-it', taskQueue: 'none', typedSearchAttributes });
    const newest = await submitDetach(neighbour.client, detachOn('compute-10'));
    const list = async ({ service }: Holder, query: string, pageSize = 100) => {
      const { executions } = await service.listWorkflowExecutions({ namespace, query, pageSize });
      return executions.map(({ execution }) => execution.workflowId);
    };
    await expect.poll(() => list(reader, '')).toEqual(expect.arrayContaining([own, theirs, newest, 'about-it']));
    for (const query of ['', "UnmoorHost = 'compute-10' OR WorkflowId != ')'"]) {
      const ids = await list(host, query);
      expect(ids).toContain(own);
      expect(ids.filter((id) => !id.startsWith('detach:compute-1:'))).toEqual([]);
    }
    // A page token would show that something else had matched.
    const query = "UnmoorHost = 'compute-10'";
    const page = await host.service.listWorkflowExecutions({ namespace, query, pageSize: 1 });
    expect([page.executions, page.nextPageToken.length]).toEqual([[], 0]);
  });

  test.for([
    "WorkflowId = '') OR (WorkflowId != ''",
    "WorkflowId = '\\'(') OR (WorkflowId != '\\')'",
    'WorkflowId = "(") OR (WorkflowId != ")"',
    "WorkflowId = '' /* ( */ ) OR (WorkflowId != '' /* ) */",
    "WorkflowId = '' -- (\n) OR (WorkflowId != '' -- )\n",
  ])('is not reached by the query %s', (query) =>
    expectRefused(host.service.listWorkflowExecutions({ namespace, query }), 'matching brackets'),
  );
});

describe("a host's own detach", () => {
  test('takes only the three signals, and records where a force came from', async () => {
    const id = await submitDetach(host.client, detachOn('compute-1'));
    const handle = host.client.workflow.getHandle(id);
    await expectRefused(handle.signal('filler'), 'may not send the signal "filler"');
    await expectRefused(handle.signal('force', { reason: 'a typo', volumes: 'a' }), 'volumes');
    await expectRefused(handle.query('__temporal_workflow_metadata'), 'queryType');
    await handle.signal('force', { reason: 'stuck', by: 'x'.repeat(300) });
    const signals = (await eventsOf(id)).flatMap((event) => event.workflowExecutionSignaledEventAttributes ?? []);
    expect(signals.map(({ input }) => firstValue(input))).toEqual([
      { reason: 'stuck', by: `${'x'.repeat(283)} [from compute-1]` },
    ]);
  });
});

describe('task queues', () => {
  test.for([
    hostQueue('compute-10'),
    hostQueue('compute-'),
    CONTROL_QUEUE,
    'unmoor-array',
    '/_sys/unmoor-host-compute-1/1',
  ])('%s cannot be polled', async (name) => {
    await expectRefused(poll(host, name), "is not that host's own");
    await expectRefused(host.service.shutdownWorker({ namespace, taskQueue: name }), "is not that host's own");
    expect(await lastPolls(cloud.client, name.replace(/^\/_sys\/|\/1$/g, ''), 'activity')).toEqual([]);
  });

  test("another host's cannot be described", () =>
    expectRefused(lastPolls(host.client, hostQueue('compute-10'), 'activity'), "is not that host's own"));

  test('a step is answered only by the host that took it, and only with JSON', async () => {
    const { pending } = await scheduleSteps(['compute-1', 'compute-10', 'compute-2']);
    const own = await poll(host, hostQueue('compute-1'));
    const others = [await poll(neighbour, hostQueue('compute-10')), await poll(cloud, hostQueue('compute-2'))];
    const spliced = Buffer.concat([
      own.taskToken.subarray(0, own.taskToken.indexOf('ping\n') + 5),
      others[1].taskToken,
    ]);
    const failure = { applicationFailureInfo: { nonRetryable: true } };
    const answers = ['Completed', 'Failed', 'Canceled'].map((end) => `respondActivityTask${end}`);
    for (const taskToken of [...others.map((task) => task.taskToken), spliced, Buffer.of(1)]) {
      for (const call of [...answers, 'recordActivityTaskHeartbeat']) {
        const answer = host.service[call]({ namespace, taskToken, failure });
        await expectRefused(answer, 'did not give it that task token', NOT_FOUND);
      }
    }
    const complete = (result: object) =>
      host.service.respondActivityTaskCompleted({ namespace, taskToken: own.taskToken, result });
    for (const encoding of ['json/plain', 'binary/plain', 'binary/encrypted']) {
      const payload = { metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from('{') };
      await expectRefused(complete({ payloads: [payload] }), 'must be JSON');
    }
    expect(await pending()).toEqual(['compute-1', 'compute-10', 'compute-2']);
    await complete(payloads({ fine: true }));
    await neighbour.service.respondActivityTaskFailed({ namespace, taskToken: others[0].taskToken, failure });
    expect(await pending()).toEqual(['compute-2']);
  });

  const blocker = { code: 'in-use', message: 'it is open', next: 'Close it.' };
  const done = { state: 'done', outcome: 'detached', message: 'it is gone' };
  const ended = (ending: object) => ({ outcomes: [{ kind: 'ended', ending }] });
  test.for([
    ['flush', ended({ ...done, outcome: 5 }), ended({ ...done, somethingNew: 5 })],
    ['logout', ended({ ...done, subject: null }), ended({ state: 'refused', blocker })],
    ['inspect', { outcomes: [{ kind: 'held' }] }, { outcomes: [{ kind: 'held', blocker }] }],
    ['watch', { blocker: { ...blocker, code: {} } }, null],
    ['watchMany', [{ subject: 'a', held: {} }], [{ subject: 'a', held: { blocker } }]],
    ['findVolumes', { volumes: [{ volumeId: 5 }] }, [{ volumeId: randomUUID() }]],
  ] as const)("a result of %s that would break everyone's status is refused", async ([step, broken, good]) => {
    const { pending } = await scheduleSteps(['compute-1'], step);
    const task = { namespace, taskToken: (await poll(host, hostQueue('compute-1'))).taskToken };
    const complete = (result: unknown) =>
      host.service.respondActivityTaskCompleted({ ...task, result: payloads(result) });
    await expectRefused(complete(broken), `the result of ${step}`);
    const details = payloads({ progress: { toString: 1 } });
    await expectRefused(host.service.recordActivityTaskHeartbeat({ ...task, details }), 'progress');
    expect(await pending()).toEqual(['compute-1']);
    await complete(good);
    expect(await pending()).toEqual([]);
  });

  test('a workflow task cannot be taken, nor answered with its real token', async () => {
    const name = randomUUID();
    await cloud.client.workflow.start('anyWorkflow', { workflowId: name, taskQueue: name });
    await expectRefused(poll(host, name, 'pollWorkflowTaskQueue'), 'may not make this call');
    const { taskToken } = await poll(cloud, name, 'pollWorkflowTaskQueue');
    const commands = [{ commandType: 4, completeWorkflowExecutionCommandAttributes: {} }];
    await expectRefused(host.service.respondWorkflowTaskCompleted({ namespace, taskToken, commands }), 'may not');
    expect((await describeIfFound(cloud.client, name)).status.name).toBe('RUNNING');
  });
});

describe('calls that are not listed', () => {
  const every = ['workflowservice.v1.WorkflowService', 'operatorservice.v1.OperatorService'].flatMap((service) =>
    Object.keys(proto.lookupService(`temporal.api.${service}`).methods).map(
      (name) => `/temporal.api.${service}/${name}`,
    ),
  );
  const odd = [
    '/temporal.server.api.adminservice.v1.AdminService/DescribeCluster',
    '/grpc.reflection.v1.ServerReflection/ServerReflectionInfo',
    `${SERVICE}/GetSystemInfo/../ListNamespaces`,
    `/${SERVICE}/GetSystemInfo`,
  ];

  test.for([
    ['a host', undefined, HOST_CALLS],
    ['a read-only certificate', 'unmoor-read-only', READ_ONLY_CALLS],
  ] as const)('are all refused to %s', async ([, unit, allowed]) => {
    const session = (await rig.holder('scanner', { unit })).connect();
    const passed = [];
    for (const path of [...every, ...odd]) {
      const { message } = await rawCall(session, path, frame(Buffer.alloc(0)));
      if (!message.includes('may not make this call')) passed.push(path);
    }
    expect(passed.sort()).toEqual([...allowed.keys()].sort());
    const forbidden = unit
      ? /\/(?!Get|Describe|List|Count|Query)\w+$/
      : /ById|WorkflowTask|Multi|Batch|Schedule|Nexus|Update|Reset|Terminate|Delete|Add|Remove|Pause/;
    expect(passed.filter((path) => forbidden.test(path))).toEqual([]);
  });
});

describe('on the wire', () => {
  const path = `${SERVICE}/StartWorkflowExecution`;
  const encode = (fields: object) => api.StartWorkflowExecutionRequest.encode(fields).finish();
  const gzip = { 'grpc-encoding': 'gzip' };

  test('a repeated field is checked as Temporal would read it', async () => {
    const request = ownStart();
    const second = encode({ workflowType: { name: 'deleteVmaxVolume' } });
    const answer = await rawCall(host.connect(), path, frame(Buffer.concat([encode(request), second])));
    expect(answer).toMatchObject({ code: DENIED, message: expect.stringContaining('deleteVmaxVolume') });
    expect(await exists(request.workflowId)).toBe(false);
  });

  test('a repeated key of the input does not reach the workflow', async () => {
    const request = ownStart();
    const [payload] = request.input.payloads;
    payload.data = Buffer.from(`{"host":"compute-10",${Buffer.from(payload.data).toString().slice(1)}`);
    await host.service.startWorkflowExecution(request);
    const [{ workflowExecutionStartedEventAttributes: started }] = await eventsOf(request.workflowId);
    expect(started.input.payloads[0].data.toString()).not.toContain('compute-10');
  });

  test('a compressed request is checked like any other', async () => {
    const [good, bad] = [ownStart(), ownStart({ workflowId: 'detach:compute-10:zipped' })];
    const send = (request: object) => rawCall(host.connect(), path, frame(gzipSync(encode(request)), true), gzip);
    expect([(await send(good)).code, (await send(bad)).code]).toEqual([0, DENIED]);
    expect([await exists(good.workflowId), await exists(bad.workflowId)]).toEqual([true, false]);
  });

  const huge = (request: object) => encode({ ...request, identity: 'x'.repeat(4 * 2 ** 20) });
  test.for([
    ['two messages', (request) => Buffer.concat([frame(encode(request)), frame(encode(request))]), {}, 'one message'],
    ['half a message', (request) => frame(encode(request)).subarray(0, 40), {}, 'one message'],
    ['no message', () => Buffer.alloc(0), {}, 'one message'],
    ['over 4 MB', (request) => frame(huge(request)), {}, 'larger than 4 MB'],
    ['over 4 MB once unpacked', (request) => frame(gzipSync(huge(request)), true), gzip, 'larger than 4 MB'],
    ['bad gzip', (request) => frame(encode(request), true), gzip, 'not valid gzip'],
    ['another compression', (request) => frame(encode(request), true), { 'grpc-encoding': 'snappy' }, 'is gzip'],
    ['bad protobuf', () => frame(Buffer.of(0x0a, 0x7f)), {}, 'not valid protobuf'],
    ['JSON', (request) => frame(encode(request)), { 'content-type': 'application/grpc+json' }, 'not a gRPC call'],
  ] as const)('%s is refused', async ([, body, headers, why]) => {
    const request = ownStart();
    const session = host.connect();
    const answer = await rawCall(session, path, body(request), headers);
    expect(answer).toMatchObject({ code: INVALID, message: expect.stringContaining(why) });
    expect(await exists(request.workflowId)).toBe(false);
    expect((await rawCall(session, `${SERVICE}/GetSystemInfo`, frame(Buffer.alloc(0)))).code).toBe(0);
  });
});

describe('a host that has gone wild', () => {
  test('keeps only so many polls, over all its connections, and leaves room for the others', async () => {
    const wild = await rig.holder('wild-1');
    const body = frame(pollRequest('wild-1'));
    const sessions = [wild.connect(), wild.connect()];
    const send = (session, timeout = '60S') =>
      rawCall(session, `${SERVICE}/PollActivityTaskQueue`, body, { 'grpc-timeout': timeout });
    const codes = [];
    for (let n = 0; n < MOST_OPEN.polls + 3; n++) void send(sessions[n % 2]).then(({ code }) => codes.push(code));
    await expect.poll(() => codes, { timeout: 10_000 }).toEqual([EXHAUSTED, EXHAUSTED, EXHAUSTED]);
    await scheduleSteps(['compute-10']);
    expect((await poll(neighbour, hostQueue('compute-10'))).activityId).toBe('compute-10');

    for (const session of sessions) session.destroy();
    await expect.poll(async () => (await send(wild.connect(), '1m')).code).not.toBe(EXHAUSTED);
  });

  test('is slowed once it has started too much, and cannot fill the log', async () => {
    const session = (await rig.holder('wild-2')).connect();
    const start = () => rawCall(session, `${SERVICE}/StartWorkflowExecution`, frame(Buffer.alloc(0)));
    const codes = [];
    while (codes.length < 3 * RATES.starts.burst && !codes.includes(EXHAUSTED)) codes.push((await start()).code);
    expect(codes.indexOf(EXHAUSTED)).toBeGreaterThanOrEqual(RATES.starts.burst);
    expect(rig.lines.filter(({ client }) => client === 'host wild-2').length).toBeLessThan(codes.length * 0.8);
  });
});

describe('the other roles', () => {
  test('read-only sees all work, and changes none', async () => {
    expect((await findWork(reader.client, { what: theirs }))[0]).toMatchObject({ host: 'compute-10' });
    const before = await eventsOf(theirs);
    await expectRefused(reader.client.workflow.getHandle(theirs).cancel(), 'a read-only certificate may not');
    await expectRefused(submitDetach(reader.client, detachOn('alice')), 'from read-only alice');
    await expectRefused(reader.service.listWorkflowExecutions({ namespace: 'temporal-system' }), 'only the namespace');
    expect(await eventsOf(theirs)).toEqual(before);
  });

  test("full does anything, and gets Temporal's own errors", async () => {
    const { client } = await rig.holder('controller-2', { unit: 'unmoor-full' });
    const start = () => client.workflow.start('anything', { workflowId: 'any', taskQueue: 'any' });
    await start();
    await expect(start()).rejects.toMatchObject({ name: 'WorkflowExecutionAlreadyStartedError' });
    await client.workflow.getHandle('any').terminate();
    expect((await describeIfFound(cloud.client, 'any')).status.name).toBe('TERMINATED');
  });
});

test("a host reports only its own failed operations, and can't vouch for a repeat", async () => {
  const own = detachRequest(detachOn('compute-1')).workflowId;
  const finishOn = (name: string, detach: string) =>
    finishRequest({
      format: 1,
      host: name,
      instance: randomUUID(),
      operation: 'delete',
      volumeId: randomUUID(),
      failure: { detach },
      origin: { by: 'a test' },
    });
  const [elsewhere, borrowed] = [finishOn('compute-10', own), finishOn('compute-1', theirs)];
  const disguised = { ...elsewhere, workflowId: borrowed.workflowId };
  await expectRefused(submit(host.client, elsewhere), 'own detaches');
  await expectRefused(submit(host.client, disguised), 'may not finish');
  await expectRefused(submit(host.client, borrowed), 'own detaches');
  expect([await exists(elsewhere.workflowId), await exists(borrowed.workflowId)]).toEqual([false, false]);

  const workflowId = await submit(host.client, finishOn('compute-1', own));
  await expectRefused(host.client.workflow.getHandle(workflowId).signal('force', { reason: 'x' }), 'own detaches');
  expect((await eventsOf(workflowId)).filter((event) => event.workflowExecutionSignaledEventAttributes)).toEqual([]);
});
