export interface Mount {
  devno: string;
  mountPoint: string;
  source: string;
}

export function parseMountinfo(text: string): Mount[] {
  return text.split('\n').flatMap((line) => {
    const [, devno, mountPoint = '', source = ''] = /^\d+ \d+ (\S+) \S+ (\S+) .*? - \S+ (\S+)/.exec(line) ?? [];
    return devno ? [{ devno, mountPoint, source }] : [];
  });
}
