import { InputError } from '../util/errors.ts';

/** Section to option to every value given for it, in order. */
export type Ini = Map<string, Map<string, string[]>>;

/** Where a section's header or an option stands. */
export interface IniPlace {
  section: string;
  option?: string;
  line: number;
}

/**
 * Reads INI as oslo.config does, and also takes a BOM and stray indentation, which it rejects. Errors give the line's
 * number but not its text, which may hold a password.
 */
export function parseIni(text: string, file: string, onPlace?: (place: IniPlace) => void): Ini {
  const ini: Ini = new Map();
  let section: Map<string, string[]> | undefined;
  let key = '';
  /** The values of the latest option, while an indented line may still continue it. */
  let values: string[] | undefined;
  for (const [index, raw] of text.split(/\r\n|\r|\n/).entries()) {
    const line = raw.trim();
    const fault = (what: string): InputError => new InputError(`${file}, line ${index + 1}: ${what}`);
    if (!line) {
      values = undefined;
    } else if (values && /^[ \t]/.test(raw)) {
      values.push(`${values.pop()}\n${line}`);
    } else if (/^[#;]/.test(line)) {
      values = undefined;
    } else if (line.startsWith('[')) {
      const name = /^\[(.+)\]$/.exec(line)?.[1];
      if (!name) throw fault('a section header must look like [name]');
      key = sectionKey(name);
      onPlace?.({ section: key, line: index + 1 });
      section = ini.get(key) ?? new Map();
      ini.set(key, section);
      values = undefined;
    } else {
      const [, name, value = ''] = /^([^=:]+)[=:](.*)$/s.exec(line)?.map((part) => part.trim()) ?? [];
      if (!name) throw fault('expected "option = value"');
      if (!section) throw fault('an option must come after a [section]');
      onPlace?.({ section: key, option: name, line: index + 1 });
      values = section.get(name) ?? [];
      section.set(name, values);
      values.push(unquote(value));
    }
  }
  return ini;
}

function unquote(value: string): string {
  return value.replace(/^(["'])(?:(.*)\1)?$/s, '$2');
}

/**
 * Expands a value's references to other options, as oslo.config does. `defaults` are the service's built-in values. A
 * name may be part of a password, so errors give `where` instead.
 */
export function substitute(
  ini: Ini,
  section: string,
  value: string,
  where: string,
  defaults: Record<string, string> = {},
): string {
  const reference = /\$(?:\$|([_a-z][\w.]*)|\{([_a-z][\w.]*)\})/gi;
  const expand = (from: string, text: string, depth: number): string =>
    text
      .replaceAll('\\$', () => '$$')
      .replace(reference, (_, bare?: string, braced?: string) => {
        const name = bare ?? braced;
        if (!name) return '$';
        if (depth > 8) throw new InputError(`${where}: its $ references go round in a circle`);
        const [, group = from, option = name] = /^([^.]+)\.(.*)$/.exec(name) ?? [];
        for (const home of [sectionKey(group), 'DEFAULT']) {
          const found = ini.get(home)?.get(option)?.at(-1);
          if (found !== undefined) return expand(home, found, depth + 1);
        }
        if (Object.hasOwn(defaults, name)) return `${defaults[name]}`;
        throw new InputError(`${where}: a $ names an option that is not set; write $$ for a dollar sign`);
      });
  return expand(section, value, 0);
}

/** Section names are not case-sensitive, except for DEFAULT. */
export function sectionKey(name: string): string {
  return name === 'DEFAULT' ? name : name.toLowerCase();
}
