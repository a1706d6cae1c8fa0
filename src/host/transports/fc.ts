// Fibre Channel. The HBA logs in to the fabric's ports, so a detach has no connection to close.
import type { Address } from '../../contract/volume.ts';
import { memoised } from '../lookup.ts';
import type { Files } from '../machine/machine.ts';
import { parsePlace, scsiCommands } from './scsi.ts';
import type { Transport, TransportView } from './transport.ts';

type FcAddress = Extract<Address, { transport: 'fc' }>;

export const fc: Transport<FcAddress> = {
  ...scsiCommands,
  view,
  addressKey: ({ wwpn, lun }) => `${wwpn} ${lun}`,
  exportKey: ({ wwpn, lun }) => `${wwpn} ${lun}`,
  // Cinder may name just one of a volume's ports, and the host scans them all.
  fabricKey: ({ lun }) => `fc ${lun}`,
  describePath: ({ wwpn, lun }) => `${wwpn} LUN ${lun}`,
  describeExport: ({ wwpn, lun }) => `${wwpn} LUN ${lun}`,
};

function view(files: Files): TransportView<FcAddress> {
  const wwpnOf = memoised((remotePort: string) => {
    const portName = files.read(`/sys/class/fc_remote_ports/${remotePort}/port_name`)?.trim() ?? '';
    return portName.slice('0x'.length).padStart(16, '0');
  });
  return {
    addressAt(place) {
      const found = parsePlace(place);
      if (!found || !/^rport-[\d:-]+$/.test(found.parent)) return undefined;
      return { transport: 'fc', wwpn: wwpnOf(found.parent), lun: found.lun };
    },
    resolve: async (address) => [address],
    sessions: () => [],
  };
}
