// Reads unmoor.conf into options that know their line, and says what an unknown name was probably meant to be.
import { InputError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { type IniPlace, parseIni } from './ini.ts';
import { nearest } from './nearest.ts';

export interface GivenOption {
  section: string;
  option: string;
  value: string;
  /** Where it was given, for an error. */
  source: string;
}

/** The options of each section. */
type Known = Map<string, string[]>;

/** An option with an empty value counts as not given. */
export function readOptions(file: string, known: Known): GivenOption[] {
  const places: IniPlace[] = [];
  const ini = parseIni(readText(file), file, (place) => places.push(place));
  const given: GivenOption[] = [];
  const faults = new Set<string>();
  for (const [name, options] of ini) {
    const section = name === 'default' ? 'DEFAULT' : name;
    const sourceOf = (option?: string): string =>
      `${file}, line ${places.findLast((place) => place.section === name && place.option === option)?.line}`;
    for (const [option, values] of options) {
      const value = values.at(-1);
      if (!value) continue;
      const source = sourceOf(option);
      if (!known.has(section)) {
        faults.add(`${sourceOf()}: ${unknownSection(section, known)}`);
      } else if (!known.get(section)?.includes(option)) {
        faults.add(`${source}: ${unknownOption(section, option, known)}`);
      } else if (/\n(\w+\s*=|[[#;])/.test(value)) {
        faults.add(
          `${source}: an indented line below ${option} would be read as part of its value. Remove the indent.`,
        );
      } else if (/\s[#;]/.test(value)) {
        faults.add(`${source}: the comment after ${option} would be read as part of its value. Give it its own line.`);
      } else {
        given.push({ section, option, value, source });
      }
    }
  }
  if (faults.size > 0) throw new InputError([...faults].join('\n'));
  return given;
}

function unknownSection(section: string, known: Known): string {
  const names = [...known.keys()];
  const meant = nearest(section, names);
  const hint = meant ? `Did you mean [${meant}]?` : `The sections are ${names.join(', ')}.`;
  return `there is no section [${section}]. ${hint}`;
}

function unknownOption(section: string, option: string, known: Known): string {
  const fault = `[${section}] has no option ${option}.`;
  const homesOf = (name: string): string =>
    [...known]
      .filter(([, options]) => options.includes(name))
      .map(([home]) => `[${home}]`)
      .join(' or ');
  if (homesOf(option)) return `${fault} It belongs in ${homesOf(option)}.`;
  const own = known.get(section) ?? [];
  const here = nearest(option, own);
  if (here) return `${fault} Did you mean ${here}?`;
  const elsewhere = nearest(option, [...known.values()].flat());
  if (elsewhere) return `${fault} Did you mean ${elsewhere}, in ${homesOf(elsewhere)}?`;
  return `${fault} Its options are ${own.join(', ')}.`;
}
