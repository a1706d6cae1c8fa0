// The file of revoked certificates. They go by serial number: whoever holds a certificate can change its fingerprint.
import { existsSync } from 'node:fs';
import { InputError, messageOf } from '../util/errors.ts';
import { readPlainFile } from '../util/files.ts';
import type { Logger } from '../util/log.ts';

/** As `openssl x509 -serial` prints it, or the number alone. */
const SERIAL = /^(?:serial=)?([0-9a-f]{1,40})$/i;

const canonical = (serial: string): string => BigInt(`0x${serial}`).toString(16);

interface Reading {
  serials: string[];
  fault?: string;
}

export class Revocations {
  readonly #file: string;
  readonly #log: Logger;
  #mustExist: boolean;
  #serials: Set<string>;
  #fault: string | undefined;

  /** Throws for a file that can't be understood, which would otherwise admit what it was meant to shut out. */
  constructor(file: string, mustExist: boolean, log: Logger) {
    this.#file = file;
    this.#log = log;
    this.#mustExist = mustExist;
    const { serials, fault } = this.#read();
    if (fault) throw new InputError(fault);
    this.#serials = new Set(serials);
  }

  has(serial: string): boolean {
    return this.#serials.has(canonical(serial.replace('-', '')));
  }

  /** A file that is damaged or gone can add to the list, but takes nothing off it. */
  refresh(): void {
    const { serials, fault } = this.#read();
    const before = this.#serials;
    this.#serials = new Set(fault ? [...before, ...serials] : serials);
    if (fault && fault !== this.#fault) {
      this.#log.error(
        { error: fault },
        'the file of revoked certificates needs repair; earlier revocations still hold',
      );
    }
    this.#fault = fault;
    if (this.#serials.size !== before.size || serials.some((serial) => !before.has(serial))) {
      this.#log.info({ file: this.#file, revoked: this.#serials.size }, 'the revoked certificates have changed');
    }
  }

  #read(): Reading {
    if (!this.#mustExist && !existsSync(this.#file)) return { serials: [] };
    this.#mustExist = true;
    try {
      return parse(readPlainFile(this.#file), this.#file);
    } catch (error) {
      return { serials: [], fault: messageOf(error) };
    }
  }
}

function parse(text: string, file: string): Reading {
  const reading: Reading = { serials: [] };
  for (const [index, line] of text.split('\n').entries()) {
    const entry = line.replace(/#.*/s, '').replaceAll(':', '').trim();
    const [, serial] = SERIAL.exec(entry) ?? [];
    if (serial) reading.serials.push(canonical(serial));
    else if (entry && !reading.fault) {
      reading.fault = `${file}, line ${index + 1}: must be a serial number, as "openssl x509 -noout -serial" prints it`;
    }
  }
  return reading;
}
