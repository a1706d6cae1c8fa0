export interface Mount {
  devno: string;
  mountPoint: string;
  source: string;
}

export function parseMountinfo(text: string): Mount[] {
  const mounts: Mount[] = [];
  for (const line of text.split('\n')) {
    const [, devno, mountPoint = '', source = ''] = /^\d+ \d+ (\S+) \S+ (\S+) .*? - \S+ (\S+)/.exec(line) ?? [];
    if (devno) mounts.push({ devno, mountPoint, source });
  }
  return mounts;
}
