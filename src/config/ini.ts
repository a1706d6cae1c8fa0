import { InputError } from '../errors.ts';

/** Section to option to every value given for it, in order. */
export type Ini = Map<string, Map<string, string[]>>;

/**
 * Reads INI as oslo.config does, and also takes a BOM and stray indentation, which it rejects. Errors give the line's
 * number but not its text, which may hold a password.
 */
export function parseIni(text: string, file: string): Ini {
  const ini: Ini = new Map();
  let section: Map<string, string[]> | undefined;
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
      const key = name === 'DEFAULT' ? name : name.toLowerCase();
      section = ini.get(key) ?? new Map();
      ini.set(key, section);
      values = undefined;
    } else {
      const [, name, value = ''] = /^([^=:]+)[=:](.*)$/s.exec(line)?.map((part) => part.trim()) ?? [];
      if (!name) throw fault('expected "option = value"');
      if (!section) throw fault('an option must come after a [section]');
      values = section.get(name) ?? [];
      section.set(name, values);
      values.push(value.replace(/^(["'])(?:(.*)\1)?$/s, '$2'));
    }
  }
  return ini;
}
