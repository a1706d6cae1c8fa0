import ipaddr from 'ipaddr.js';

const ISCSI_PORT = 3260;
const FORMS = [/^\[(.+)\](?::(\d+))?$/, /^([^:]+)(?::(\d+))?$/];

/** One spelling for each iSCSI portal: `host:port`, lower case, IPv6 compressed and in brackets, no group tag. */
export function canonicalPortal(text: string): string | undefined {
  const bare = text
    .trim()
    .toLowerCase()
    .replace(/,-?\d+$/, '');
  const [, host = '', port = ISCSI_PORT] = FORMS.map((form) => form.exec(bare)).find(Boolean) ?? splitBareIpv6(bare);
  if (Number(port) < 1 || Number(port) > 65535) return undefined;
  if (host.includes(':')) {
    if (!ipaddr.IPv6.isValid(host)) return undefined;
    const address = ipaddr.process(host.replace(/%.*/, ''));
    return `${address.kind() === 'ipv6' ? `[${address}]` : address}:${Number(port)}`;
  }
  if (/^[\d.]+$/.test(host)) {
    // Zero-padded octets are how array consoles print decimal, not octal.
    const decimal = host.replace(/\b0+(?=\d)/g, '');
    return ipaddr.IPv4.isValidFourPartDecimal(decimal) ? `${decimal}:${Number(port)}` : undefined;
  }
  return /^[0-9a-z][0-9a-z._-]*$/.test(host) ? `${host.replace(/\.$/, '')}:${Number(port)}` : undefined;
}

/** Cinder's PowerMax driver appends `:3260` to an IPv6 address without adding brackets. */
function splitBareIpv6(text: string): (string | undefined)[] {
  const [, host = '', port] = /^(.+):(\d{4,5})$/.exec(text) ?? [];
  return ipaddr.IPv6.isValid(host) ? [text, host, port] : [text, text];
}
