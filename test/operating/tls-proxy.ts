import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { join } from 'node:path';

/** Writes NAME.pem and NAME.key. Without an issuer, it is an authority. */
export function makeCertificate(folder, name, issuer = undefined) {
  const own = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`;
  const issued = `-CA ${issuer}.pem -CAkey ${issuer}.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:${name}`;
  const args = `${own} -keyout ${name}.key -out ${name}.pem ${issuer ? issued : ''}`;
  execFileSync('openssl', args.trim().split(' '), { cwd: folder, stdio: 'pipe' });
  const [certPath, keyPath] = [join(folder, `${name}.pem`), join(folder, `${name}.key`)];
  return { certPath, keyPath, cert: readFileSync(certPath), key: readFileSync(keyPath) };
}

const [PERMISSION_DENIED, UNAUTHENTICATED] = [7, 16];

/** Ends TLS in front of a gRPC server. With `apiKey` it acts as a host: calls need the key, and none may administer. */
export async function startTlsProxy(target, { apiKey, ...tls }) {
  const upstream = connect(`http://${target}`);
  const sessions = new Set([upstream]);
  const server = createSecureServer(tls).on('session', (session) => sessions.add(session));
  server.on('stream', (inbound, headers) => {
    inbound.on('error', () => {});
    const refuse = (code) =>
      inbound.respond({ ':status': 200, 'content-type': 'application/grpc', 'grpc-status': code }, { endStream: true });
    if (apiKey && headers.authorization !== `Bearer ${apiKey}`) return refuse(UNAUTHENTICATED);
    if (apiKey && headers[':path'].includes('OperatorService')) return refuse(PERMISSION_DENIED);
    const outbound = upstream.request({ ...headers, ':scheme': 'http' }).on('error', () => inbound.destroy());
    let trailers = {};
    inbound.on('close', () => outbound.close(8)).on('wantTrailers', () => inbound.sendTrailers(trailers));
    inbound.pipe(outbound);
    outbound.on('trailers', (received) => (trailers = received));
    outbound.on('response', (response) => {
      if (inbound.closed) return;
      const endStream = 'grpc-status' in response;
      inbound.respond(response, { endStream, waitForTrailers: !endStream });
      if (!endStream) outbound.pipe(inbound);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${server.address().port}`,
    close() {
      server.close();
      for (const session of sessions) session.destroy();
    },
  };
}
