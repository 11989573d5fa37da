import { type FileHandle, open, stat, unlink } from 'node:fs/promises';
import { dirname } from 'node:path';
import { makeLogFolder } from './folder.ts';

const NEWLINE = 10;
const MODE = { owner: 0o600, groupReads: 0o040 };

/** One file of the log. It stays open, so that it can be written when the process has no descriptor left. */
export class AppendFile {
  readonly path: string;
  readonly begunEpochMs: number;
  bytes = 0;
  #open: { handle: FileHandle; inode: bigint } | null = null;
  /** It ends in half a line, which the next one must not join. */
  #torn = false;

  constructor(path: string, begunEpochMs: number) {
    this.path = path;
    this.begunEpochMs = begunEpochMs;
  }

  /** Opens it, or opens it again if it has been deleted or moved away. */
  async ready(): Promise<FileHandle> {
    if (this.#open !== null) {
      const found = await stat(this.path, { bigint: true }).catch(() => null);
      if (found?.ino === this.#open.inode) {
        this.bytes = Number(found.size);
        return this.#open.handle;
      }
      await this.#letGo();
    }
    const dir = dirname(this.path);
    await makeLogFolder(dir);
    // A folder that its group may read, as for a log shipper, passes that on.
    const handle = await open(this.path, 'a+', MODE.owner | ((await stat(dir)).mode & MODE.groupReads));
    try {
      const { ino, size } = await handle.stat({ bigint: true });
      this.bytes = Number(size);
      const last = size > 0 ? await handle.read(Buffer.alloc(1), 0, 1, this.bytes - 1) : null;
      this.#torn = last !== null && last.buffer[0] !== NEWLINE;
      this.#open = { handle, inode: ino };
      return handle;
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  /** Tells `onWritten` how many of the lines are on disk, also when it then throws. Half a line is taken back. */
  async append(lines: readonly string[], onWritten: (count: number) => void): Promise<void> {
    const handle = await this.ready();
    const lead = this.#torn ? '\n' : '';
    const bytes = Buffer.from(lead + lines.join(''));
    let done = 0;
    try {
      while (done < bytes.length) done += (await handle.write(bytes, done)).bytesWritten;
    } finally {
      const whole = bytes.subarray(0, bytes.subarray(0, done).lastIndexOf(NEWLINE) + 1);
      this.bytes += whole.length;
      if (whole.length > 0) this.#torn = false;
      if (whole.length < done) {
        await handle.truncate(this.bytes).catch(() => {
          this.#torn = true;
        });
      }
      const isAll = done === bytes.length;
      onWritten(isAll ? lines.length : whole.toString('latin1', lead.length).split('\n').length - 1);
    }
  }

  /** One that never got a line is removed. */
  async close(): Promise<void> {
    const stats = await this.#open?.handle.stat().catch(() => null);
    await this.#letGo();
    if (stats?.isFile() && stats.size === 0) await unlink(this.path).catch(() => {});
  }

  async #letGo(): Promise<void> {
    const handle = this.#open?.handle;
    this.#open = null;
    await handle?.close().catch(() => {});
  }
}
