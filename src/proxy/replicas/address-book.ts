import { lookup } from 'node:dns/promises';
import type { Clock } from '../../core/clock.ts';
import { errorCode } from '../../core/text.ts';

const LOOKUP_EVERY_MS = 5000;
const MAX_ADDRESSES = 256;

export interface AddressBookOptions {
  clock: Clock;
  /** In place of the system's resolver. */
  lookUp?(name: string): Promise<{ address: string }[]>;
  notice(message: string): void;
  onChange(): void;
}

interface Entry {
  addresses: readonly string[];
  failing: boolean;
  cancelTimer?(): void;
}

/** The addresses of the names in `dns+` URLs, kept up to date. */
export class AddressBook {
  readonly #options: AddressBookOptions;
  readonly #entries = new Map<string, Entry>();

  constructor(options: AddressBookOptions) {
    this.#options = options;
  }

  /** Empty until a look-up has succeeded. */
  addressesOf(name: string): readonly string[] {
    return this.#entries.get(name)?.addresses ?? [];
  }

  /** Follows these names and no others. One that it followed before keeps its addresses. */
  follow(names: readonly string[]): void {
    for (const [name, entry] of this.#entries) {
      if (names.includes(name)) continue;
      entry.cancelTimer?.();
      this.#entries.delete(name);
    }
    for (const name of names) {
      if (this.#entries.has(name)) continue;
      const entry = { addresses: [], failing: false };
      this.#entries.set(name, entry);
      void this.#refresh(name, entry);
    }
  }

  async #refresh(name: string, entry: Entry): Promise<void> {
    const { clock, notice, onChange, lookUp = (host) => lookup(host, { all: true }) } = this.#options;
    let failure = 'no address';
    const found = await lookUp(name).catch((error: unknown) => {
      failure = errorCode(error);
      return [];
    });
    if (this.#entries.get(name) !== entry) return;
    entry.cancelTimer = clock.after(LOOKUP_EVERY_MS, () => void this.#refresh(name, entry));
    // Resolvers shuffle their answers.
    const addresses = [...new Set(found.map(({ address }) => address))].sort().slice(0, MAX_ADDRESSES);
    const failing = addresses.length === 0;
    if (failing && !entry.failing) {
      const meanwhile = entry.addresses.length > 0 ? 'Its last addresses stay in use' : 'Its requests fail';
      notice(`Cannot look up ${name} (${failure}). ${meanwhile} until it resolves.`);
    }
    entry.failing = failing;
    if (failing || addresses.join() === entry.addresses.join()) return;
    entry.addresses = addresses;
    onChange();
  }
}
