import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { AuditResult, auditCloud } from '../../workflows/audit/workflow.ts';
import { unpack } from '../audit/packing.ts';
import { loadSettings } from '../config/settings.ts';
import { duration } from '../config/values.ts';
import { type AuditInput, FINDING_KINDS, type Finding, type FindingKind, type Unaudited } from '../contract/audit.ts';
import { CONTROL_QUEUE } from '../contract/messages.ts';
import { validate } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { answerOf } from '../work/answer.ts';
import { withClient } from '../work/connection.ts';
import { requireCurrentControl } from '../work/fleet.ts';
import { type CommonOptions, operator } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

interface AuditOptions extends CommonOptions {
  settle: string;
  stuckAfter: string;
  skip?: string[];
}

interface AuditReport {
  /** Everything was audited, and nothing was found. */
  clean: boolean;
  audited: { arrays: string[]; devices: number; volumes: number; hosts: number; inFlight: number };
  unaudited: Unaudited[];
  skipped: FindingKind[];
  totals: { kind: FindingKind; count: number; gigabytes: number }[];
  findings: Finding[];
  omitted: number;
}

const settle = duration.refine((ms) => ms <= 1_800_000, 'must be at most 30 min');
const kinds = z.array(z.enum(FINDING_KINDS, `must be one of ${FINDING_KINDS.join(', ')}`)).default([]);

export async function run(options: AuditOptions): Promise<ExitCode> {
  const input: AuditInput = {
    format: 1,
    origin: operator(),
    settleMs: validate(settle, options.settle, '--settle'),
    stuckAfterMs: validate(duration, options.stuckAfter, '--stuck-after'),
    skip: validate(kinds, options.skip, '--skip'),
  };
  const result = await withClient(loadSettings(options), async (client) => {
    await requireCurrentControl(client);
    const handle = await client.workflow.start<typeof auditCloud>('auditCloud', {
      workflowId: `audit:${randomUUID()}`,
      taskQueue: CONTROL_QUEUE,
      args: [input],
      staticSummary: 'Audit the cloud, changing nothing',
      workflowExecutionTimeout: '2h',
    });
    if (process.stderr.isTTY) note('Comparing Nova, Cinder, the hosts and the arrays. This takes about a minute.');
    return answerOf(client, handle);
  });
  const report = reportOf(result, input.skip);
  print(options, report, format(report));
  if (report.unaudited.length > 0) return EXIT.failed;
  return report.clean ? EXIT.done : EXIT.waiting;
}

function reportOf({ parts, failures }: AuditResult, skipped: FindingKind[]): AuditReport {
  const sum = (count: 'devices' | 'volumes' | 'inFlight' | 'omitted'): number =>
    parts.reduce((total, part) => total + part[count], 0);
  const found = parts.flatMap(unpack);
  const byKind = FINDING_KINDS.map((kind) => ({ kind, findings: found.filter((finding) => finding.kind === kind) }));
  const totals = byKind
    .filter(({ findings }) => findings.length > 0)
    .map(({ kind, findings }) => {
      const gigabytes = findings.reduce((total, finding) => total + (finding.gigabytes ?? 0), 0);
      return { kind, count: findings.length, gigabytes: Math.round(100 * gigabytes) / 100 };
    });
  const unaudited = eachOnce([
    ...parts.flatMap((part) => part.unaudited),
    ...failures.map(({ array, reason }): Unaudited => ({ source: 'array', name: array, reason })),
  ]);
  const omitted = sum('omitted');
  return {
    clean: found.length + omitted + unaudited.length === 0,
    audited: {
      arrays: parts.flatMap((part) => part.arrays).sort(),
      devices: sum('devices'),
      volumes: sum('volumes'),
      hosts: Math.min(...parts.map((part) => part.hosts)),
      inFlight: sum('inFlight'),
    },
    unaudited,
    skipped,
    totals,
    findings: byKind.flatMap(({ findings }) => findings),
    omitted,
  };
}

/** Each look, and each control worker, may have met the same fault. */
function eachOnce(unaudited: Unaudited[]): Unaudited[] {
  const bySource = new Map<string, Unaudited>();
  for (const each of unaudited) {
    const key = `${each.source} ${each.name}`;
    if (!bySource.has(key)) bySource.set(key, each);
  }
  return [...bySource.values()];
}

/** The summary comes last, where it stays on the screen. */
function format(report: AuditReport): string {
  const { audited, unaudited, skipped, totals, findings, omitted } = report;
  const { arrays, devices, volumes, hosts, inFlight } = audited;
  const rows = totals.map(({ kind, count, gigabytes }) => [kind, `${count}`, `${gigabytes}`]);
  const nothing =
    unaudited.length > 0 ? 'The audit is incomplete. What it could read had no findings.' : 'No findings.';
  const summary = [
    `Audited: arrays ${arrays.length}, devices ${devices}, volumes ${volumes}, hosts ${hosts}.`,
    inFlight > 0 && `Volumes left out because something is working on them: ${inFlight}.`,
    skipped.length > 0 && `Not looked for: ${skipped.join(', ')}.`,
    ...unaudited.map(({ source, name, reason }) => `NOT AUDITED: ${source}${name ? ` ${name}` : ''}: ${reason}`),
    omitted > 0 && `${omitted} more findings are not listed. Repair these, or use --skip KIND, and audit again.`,
    rows.length + omitted > 0 ? table(['FINDING', 'COUNT', 'GB'], rows) : nothing,
  ];
  return [...findings.map(formatFinding), summary.filter(Boolean).join('\n')].join('\n\n');
}

function formatFinding(finding: Finding): string {
  const { kind, volumeId, wwid, host, gigabytes, certain, evidence, repair, advice } = finding;
  const size = gigabytes === null ? '' : `, ${gigabytes} GB`;
  const heading = `${kind}: ${volumeId ?? wwid}${host ? ` on ${host}` : ''}${size}${certain ? '' : ' (not certain)'}`;
  const lines = [...evidence.map((line) => `- ${line}`), repair && `Repair: ${repair}`, advice];
  return [heading, ...lines.filter(Boolean).map((line) => `  ${line}`)].join('\n');
}
