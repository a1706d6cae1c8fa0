// Host LUN numbers.

export interface SimExport {
  /** An IQN, or a WWPN. */
  initiator: string;
  lun: number;
  device: string;
}

/** A device keeps the number that it `held`, and a newcomer gets the lowest from 1 that is neither held nor `reserved`. */
export function assignLuns(devices: string[], held: Map<string, number>, reserved: number[]): Map<string, number> {
  const shown = new Set(devices);
  const luns = new Map([...held].filter(([device]) => shown.has(device)));
  const taken = new Set([...reserved, ...luns.values()]);
  let lun = 1;
  for (const device of devices.filter((each) => !luns.has(each))) {
    while (taken.has(lun)) lun++;
    luns.set(device, lun++);
  }
  return luns;
}
