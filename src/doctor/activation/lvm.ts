// Whether the host's LVM would activate a volume group that it finds on a guest's volume.
import { z } from 'zod';
import { run } from '../../host/machine/linux/run.ts';
import type { Files } from '../../host/machine/machine.ts';
import { exists, FIRST_PROCESS, findProgram, isSamePlace, THIS_PROCESS } from '../../host/machine/roots.ts';
import type { DeviceNames } from './guest-devices.ts';
import { HOST, hasUdevRule } from './host-files.ts';
import { type Exposure, exposed, safe } from './verdict.ts';

const LVMCONFIG_MS = 20_000;
/** Until version 2.03.15, this activates at boot what events do not. */
const BOOT_ACTIVATION = `${HOST}/usr/lib/systemd/system-generators/lvm2-activation-generator`;
const PV_LINK = '/dev/disk/by-id/lvm-pv-uuid-000000-0000-0000-0000-0000-0000-000000';

const strings = z.array(z.string()).or(z.string().transform((only) => [only]));
const lvmSettings = z.object({
  filter: strings.default([]),
  global_filter: strings.default([]),
  use_devicesfile: z.coerce.boolean().default(false),
  devicesfile: z.string().default(''),
  event_activation: z.coerce.boolean().default(true),
  volume_list: strings.optional(),
  auto_activation_volume_list: strings.optional(),
});

/** What the host's LVM says that its settings are, with the defaults of its build. Undefined if it has no LVM. */
export async function readLvmConfig(files: Files): Promise<string | undefined> {
  const lvm = findProgram(files, FIRST_PROCESS, 'lvm');
  if (!lvm) return undefined;
  const args = ['config', '--typeconfig', 'full'];
  const { exitCode, output } = await (isSamePlace(files, THIS_PROCESS, FIRST_PROCESS, '/etc/lvm')
    ? run(lvm, args, LVMCONFIG_MS)
    : run('nsenter', ['--target', FIRST_PROCESS, '--mount', '--root', '--wd', '--', lvm, ...args], LVMCONFIG_MS));
  if (exitCode !== 0) throw new Error(`cannot tell, because the host's "lvm config" failed: ${output.trim()}`);
  return output;
}

export function lvmExposure(files: Files, config: string, devices: DeviceNames[]): Exposure {
  const settings = parseSettings(config);
  const onEvents = settings.event_activation && hasUdevRule(files, /pvscan/);
  const atBoot = !settings.event_activation && exists(files, BOOT_ACTIVATION);
  if (!onEvents && !atBoot) return safe('LVM activates nothing by itself');
  for (const list of ['auto_activation_volume_list', 'volume_list'] as const) {
    if (settings[list]) return safe(`LVM activates only what is in its ${list}`);
  }
  // LVM ignores its filters while it has a devices file, and the option while the file is missing.
  const devicesFile = `/etc/lvm/devices/${settings.devicesfile}`;
  if (settings.use_devicesfile && settings.devicesfile && exists(files, `${HOST}${devicesFile}`)) {
    return safe(`LVM uses only the disks in ${devicesFile}`);
  }
  const filters = [settings.global_filter, settings.filter].map((patterns) => patterns.map(parsePattern));
  const accepted = devices.find((names) => filters.every((filter) => accepts(filter, [...names, PV_LINK])));
  return accepted ? exposed(accepted) : safe("LVM's filter rejects guests' volumes");
}

/** Its numbers, strings and lists are written as JSON's are. */
function parseSettings(config: string): z.infer<typeof lvmSettings> {
  const lines = [...config.matchAll(/^\t(\w+)=(.*)$/gm)].filter(([, name = '']) => name in lvmSettings.shape);
  return lvmSettings.parse(Object.fromEntries(lines.map(([, name, value = '']) => [name, JSON.parse(value)])));
}

interface Pattern {
  accept: boolean;
  regex: RegExp;
}

/** `a|regex|` or `r|regex|`, with any delimiter. LVM has no repeat counts, and no classes such as `\d`. */
function parsePattern(pattern: string): Pattern {
  const source = pattern.slice(2, -1).replace(/\\(.)|[{}]/g, (text, escaped: string | undefined) => {
    const literal = escaped ?? text;
    return /\w/.test(literal) ? literal : `\\${literal}`;
  });
  return { accept: pattern.startsWith('a'), regex: new RegExp(source) };
}

/** Each name goes by the first pattern that it matches. One accepted name is enough, and so is no match at all. */
function accepts(filter: Pattern[], names: string[]): boolean {
  const verdicts = names.map((name) => filter.find(({ regex }) => regex.test(name))?.accept);
  return verdicts.includes(true) || !verdicts.includes(false);
}
