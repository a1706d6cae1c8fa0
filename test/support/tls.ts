// A certificate authority, and a TLS endpoint in front of a real Temporal server.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http2 from 'node:http2';
import { join } from 'node:path';
import { generate } from 'selfsigned';

export async function authority(dir: string, name: string) {
  const common = { keyType: 'ec', algorithm: 'sha256' } as const;
  const root = await generate([{ name: 'commonName', value: name }], {
    ...common,
    extensions: [
      { name: 'basicConstraints', cA: true, critical: true },
      { name: 'keyUsage', keyCertSign: true },
    ],
  });
  const save = (file: string, text: string) => {
    writeFileSync(join(dir, file), text);
    return join(dir, file);
  };
  let issued = 0;
  return {
    ca_file: save(`${name}.pem`, root.cert),
    /** `unit` is the certificate's OU. */
    async issue(host: string, { unit, notAfterDate }: { unit?: string; notAfterDate?: Date } = {}) {
      const subject = [{ name: 'commonName', value: host }, ...(unit ? [{ shortName: 'OU', value: unit }] : [])];
      const leaf = await generate(subject, {
        ...common,
        notAfterDate,
        ca: { key: root.private, cert: root.cert },
        extensions: [{ name: 'subjectAltName', altNames: [{ type: 2, value: host }] }],
      });
      const file = `${name}-${host}-${++issued}`;
      return { cert_file: save(`${file}.pem`, leaf.cert), key_file: save(`${file}.key`, leaf.private) };
    },
  };
}

/** Passes gRPC on to `upstream`, after asking for a client certificate signed by `clientCa`, or for `apiKey`. */
export async function tlsEndpoint(
  upstream: number,
  {
    cert_file,
    key_file,
    clientCa,
    apiKey,
  }: { cert_file: string; key_file: string; clientCa?: string; apiKey?: string },
) {
  const temporal = http2.connect(`http://127.0.0.1:${upstream}`).on('error', () => undefined);
  const server = http2.createSecureServer({
    cert: readFileSync(cert_file),
    key: readFileSync(key_file),
    ...(clientCa && { ca: readFileSync(clientCa), requestCert: true, rejectUnauthorized: true }),
  });
  server.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    if (apiKey && headers.authorization !== `Bearer ${apiKey}`) {
      return stream.respond({ 'content-type': 'application/grpc', 'grpc-status': '16' }, { endStream: true });
    }
    const call = temporal.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.destroy());
    let trailers = {};
    call.on('trailers', (received) => {
      trailers = received;
    });
    call.on('response', (reply) => {
      if (stream.destroyed) return;
      if ('grpc-status' in reply) return stream.respond(reply, { endStream: true });
      stream.respond(reply, { waitForTrailers: true });
      call.pipe(stream.on('wantTrailers', () => stream.sendTrailers(trailers)));
    });
    stream.on('close', () => call.close(http2.constants.NGHTTP2_CANCEL)).pipe(call);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${(server.address() as { port: number }).port}`,
    close() {
      temporal.destroy();
      server.close();
    },
  };
}
