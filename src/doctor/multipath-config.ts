/** An option's last value in the `defaults` and `overrides` sections of `multipathd show config`. */
export function generalSetting(config: string, option: string): string | undefined {
  const sections = [...config.matchAll(/^(?:defaults|overrides) \{$(.*?)^\}/gms)].map(([, body]) => body);
  const settings = [...sections.join('').matchAll(new RegExp(`^\\s*${option} "?(\\w+)`, 'gm'))];
  return settings.at(-1)?.[1];
}
