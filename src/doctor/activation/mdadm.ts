// Whether the host's mdadm would assemble an array that it finds on a guest's volumes.
import type { Files } from '../../host/machine/machine.ts';
import { exists } from '../../host/machine/roots.ts';
import type { DeviceNames } from './guest-devices.ts';
import { HOST, hasUdevRule } from './host-files.ts';
import { type Exposure, exposed, safe } from './verdict.ts';

const DEBIAN_CONF = '/etc/mdadm/mdadm.conf';
const USUAL_CONF = '/etc/mdadm.conf';
/** The words of an AUTO line that stand for each of the two formats that Linux guests use. */
const FORMATS = [/^[+-](1|1\..*|all)$/, /^[+-](0|0\.90|all)$/];

export interface MdadmConf {
  /** The file with the AUTO line that counts, or else the main one. */
  file: string;
  auto?: string[];
  devices: string[];
}

export function readMdadmConf(files: Files): MdadmConf {
  const main = exists(files, `${HOST}${DEBIAN_CONF}`) ? DEBIAN_CONF : USUAL_CONF;
  const extra = files.list(`${HOST}${main}.d`).filter((name) => /^[^.].*\.conf$/.test(name));
  const paths = [main, ...extra.sort().map((name) => `${main}.d/${name}`)];
  const lines = paths.flatMap((file) => linesOf(files.read(`${HOST}${file}`) ?? '').map((line) => ({ file, ...line })));
  // A keyword may be cut to three letters.
  const withKeyword = (full: string): typeof lines =>
    lines.filter(({ keyword }) => keyword.length >= 3 && full.startsWith(keyword));
  const [auto] = withKeyword('auto');
  return { file: auto?.file ?? main, auto: auto?.words, devices: withKeyword('devices').flatMap(({ words }) => words) };
}

/** A line that starts with white space continues the one before. */
function linesOf(text: string): { keyword: string; words: string[] }[] {
  const uncommented = text.replace(/(^|\s)#.*/gm, '$1').replace(/["']/g, '');
  return uncommented.split(/\n(?=\S)/).map((line) => {
    const [keyword = '', ...words] = line.trim().split(/\s+/);
    return { keyword: keyword.toLowerCase(), words };
  });
}

export function mdadmExposure(files: Files, conf: MdadmConf, devices: DeviceNames[]): Exposure {
  if (!hasUdevRule(files, /mdadm\s.*(--incremental|-I\s)/)) return safe('udev assembles no RAID array');
  const auto = (conf.auto ?? []).map((word) => word.toLowerCase());
  if (!FORMATS.some((format) => allows(auto, format))) {
    return safe(`the AUTO line of ${conf.file} refuses other machines' arrays`);
  }
  const isOpen = conf.devices.length === 0 || conf.devices.some((word) => word.toLowerCase() === 'partitions');
  const globs = conf.devices.map(globRegex);
  const accepted = devices.find((names) => isOpen || names.some((name) => globs.some((glob) => glob.test(name))));
  return accepted ? exposed(accepted) : safe("mdadm's DEVICE line leaves out guests' volumes");
}

/** The first word that applies decides. Whatever its manual says, mdadm refuses nothing once it has met `homehost`. */
function allows(auto: string[], format: RegExp): boolean {
  const word = auto.find((each) => format.test(each) || ['yes', 'no', 'homehost'].includes(each));
  return !(word === 'no' || word?.startsWith('-'));
}

function globRegex(glob: string): RegExp {
  const source = glob
    .replace(/[.+$(){}|\\]/g, '\\$&')
    .replaceAll('[!', '[^')
    .replaceAll('*', '[^/]*')
    .replaceAll('?', '[^/]');
  return new RegExp(`^${source}$`);
}
