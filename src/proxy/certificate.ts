// Reads the files that `tls` names, and says what is wrong with them in words. No message quotes their content.
import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { decoderFor } from '../core/encoding.ts';
import { explainCode, UserError } from '../core/errors.ts';
import type { Settings } from '../core/settings.ts';
import { errorCode, printable } from '../core/text.ts';

export interface Certificate {
  /** The chain and its private key, in PEM. */
  pem: { cert: string; key: string };
  validFromEpochMs: number;
  validToEpochMs: number;
}

type CertificateFiles = NonNullable<Settings['tls']>;

/** Throws a `UserError` for files that a server could not use. */
export function readCertificate(files: CertificateFiles): Certificate {
  const pem = { cert: readPem(files, 'cert'), key: readPem(files, 'key') };
  const leaf = parseLeaf(pem.cert, files);
  if (!leaf.checkPrivateKey(parseKey(pem.key, files))) {
    throw fault(
      files,
      'key',
      "it is not the key of the first certificate in tls.cert, which must be the server's own",
    );
  }
  try {
    createSecureContext(pem);
  } catch (error) {
    throw fault(files, 'cert', `OpenSSL refuses it (${errorCode(error)})`);
  }
  return { pem, validFromEpochMs: Date.parse(leaf.validFrom), validToEpochMs: Date.parse(leaf.validTo) };
}

/** Why clients will refuse a certificate that is otherwise sound, or null. It is still served, since some do not check. */
export function validityWarning(certificate: Certificate, nowEpochMs: number): string | null {
  const { validFromEpochMs, validToEpochMs } = certificate;
  if (nowEpochMs > validToEpochMs)
    return `the certificate in tls.cert expired at ${new Date(validToEpochMs).toISOString()}.`;
  return nowEpochMs < validFromEpochMs
    ? `the certificate in tls.cert is not valid until ${new Date(validFromEpochMs).toISOString()}.`
    : null;
}

function readPem(files: CertificateFiles, which: keyof CertificateFiles): string {
  try {
    const bytes = readFileSync(files[which]);
    // OpenSSL takes no indented line, which is how a certificate is pasted out of YAML.
    return decoderFor(bytes)
      .decode(bytes)
      .replace(/\r\n?/g, '\n')
      .replace(/^[ \t]+/gm, '');
  } catch (error) {
    // A key that was written in place of its path must not be printed.
    if (files[which].includes('-----BEGIN'))
      throw new UserError(`tls.${which} must be the path of a file, not the PEM text itself.`);
    throw fault(files, which, explainCode(errorCode(error)));
  }
}

function parseLeaf(pem: string, files: CertificateFiles): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch {
    if (pem.includes('CERTIFICATE-----'))
      throw fault(files, 'cert', 'its certificate is damaged or cut short');
    const swapped = pem.includes('PRIVATE KEY-----') ? ', only a key, which belongs in tls.key' : '';
    throw fault(files, 'cert', `it holds no certificate in PEM form${swapped}`);
  }
}

function parseKey(pem: string, files: CertificateFiles): KeyObject {
  if (/BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(pem))
    throw fault(files, 'key', 'it needs a passphrase. Save it without one: openssl pkey -in OLD -out NEW');
  try {
    return createPrivateKey(pem);
  } catch {
    const damaged = pem.includes('PRIVATE KEY-----');
    throw fault(
      files,
      'key',
      damaged ? 'its key is damaged or cut short' : 'it holds no private key in PEM form',
    );
  }
}

function fault(files: CertificateFiles, which: keyof CertificateFiles, reason: string): UserError {
  return new UserError(`cannot use tls.${which}, ${printable(files[which])}: ${reason}.`);
}
