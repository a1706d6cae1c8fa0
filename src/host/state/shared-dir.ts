// All of the worker's file access in directories that another user can write. That user may swap any name for a link,
// a FIFO or a huge file at any moment, so each level is opened from the one above it, and nothing is used by its path.
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { codeOf, messageOf } from '../../util/errors.ts';

const { O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_RDWR, O_WRONLY } = fs.constants;
const LINUX = process.platform === 'linux';
/** Names a file without opening it, so that no FIFO waits and no device is disturbed. */
const O_PATH = LINUX ? 0o10000000 : O_NONBLOCK;
const SHARED_FILE = 0o660;
const UTF8 = new TextDecoder();
const MAX_BYTES = 8 << 20;
const MAX_LINKS = 16;
const MAX_KEPT_OPEN = 32;

/** `path` leads to the very file that `fd` has open. Off Linux, where only the simulator runs, it is the plain path. */
interface Opened {
  fd: number;
  path: string;
}

/** The directories that are kept open, by path. An open directory's inode number can't pass to another. */
const keptOpen = new Map<string, { dir: Opened; dev: bigint; ino: bigint }>();

export class SharedDir {
  readonly path: string;
  readonly #base: string;
  readonly #names: string[];
  readonly #root: string;
  #staysOpen = false;

  /**
   * `base` is a configured path, in which the operator's own links are followed. None is followed in `names`, the
   * levels beneath it. `root` is another process's root directory.
   */
  constructor(base: string, names: string[] = [], root = '/') {
    this.path = join(base, ...names);
    this.#base = resolve(base);
    this.#names = names;
    this.#root = root;
  }

  /**
   * Spares each use the walk from the root, for as long as the path still leads to the directory that the walk found.
   * Only for a directory whose parents no other user can write, since checking that follows their links.
   */
  keepOpen(): this {
    this.#staysOpen = LINUX;
    return this;
  }

  /** Makes the directory, and puts aside anything else that has its name. Root gives it to itself and the group. */
  make(gid?: number, mode = 0o2770): void {
    this.#use('', { create: true }, ({ path }) => {
      if (gid === undefined || !isRoot()) return;
      fs.chownSync(path, 0, gid);
      fs.chmodSync(path, mode);
    });
  }

  list(): string[] {
    return unlessMissing(() => this.#use('', {}, ({ path }) => fs.readdirSync(path))) ?? [];
  }

  /** Of the entry itself, even if it is a link. */
  stat(name: string): fs.Stats | undefined {
    return unlessMissing(() => this.#use(name, {}, ({ path }) => fs.lstatSync(join(path, name))));
  }

  /** Undefined if it does not exist. Anything but a small plain file throws. */
  read(name: string): string | undefined {
    const read = (dir: Opened): string =>
      closing(openPlain(dir, name, O_RDONLY), ({ fd }) => {
        const { size } = fs.fstatSync(fd);
        if (size > MAX_BYTES) throw new Error('it is larger than 8 MB');
        const bytes = Buffer.alloc(size);
        return UTF8.decode(bytes.subarray(0, fs.readSync(fd, bytes)));
      });
    return unlessMissing(() => this.#use(name, {}, read));
  }

  readLink(name: string): string | undefined {
    const read = ({ path }: Opened): string => {
      if (!fs.lstatSync(join(path, name)).isSymbolicLink()) throw new Error('it is not a link');
      return fs.readlinkSync(join(path, name));
    };
    return unlessMissing(() => this.#use(name, {}, read));
  }

  /** Atomic. With `flush`, the text is on disk before it takes the name. */
  write(name: string, text: string, { flush }: { flush: boolean }): void {
    this.#use(name, {}, (dir) =>
      closing(draftIn(dir), ({ fd, path }) =>
        publish(path, join(dir.path, name), () => {
          fs.writeFileSync(fd, text);
          if (flush) fs.fsyncSync(fd);
        }),
      ),
    );
  }

  /** The same, with the name on disk too, and without stopping the thread while the disk works. */
  async writeDurably(name: string, text: string): Promise<void> {
    const dir = this.#use(name, {}, ({ path }) => open(path, O_RDONLY));
    let draft: Opened | undefined;
    try {
      draft = draftIn(dir);
      fs.writeFileSync(draft.fd, text);
      await promisify(fs.fsync)(draft.fd);
      publish(draft.path, join(dir.path, name));
      await promisify(fs.fsync)(dir.fd);
    } catch (error) {
      throw this.#explain(name, error);
    } finally {
      if (draft) fs.closeSync(draft.fd);
      fs.closeSync(dir.fd);
    }
  }

  writeLink(name: string, target: string): void {
    this.#use(name, {}, ({ path }) => {
      const draft = join(path, `.${randomUUID()}`);
      publish(draft, join(path, name), () => fs.symlinkSync(target, draft));
    });
  }

  touch(name: string): void {
    this.#use(name, {}, ({ path }) => fs.lutimesSync(join(path, name), new Date(), new Date()));
  }

  rename(name: string, to: string): void {
    this.#use(name, {}, ({ path }) => fs.renameSync(join(path, name), join(path, to)));
  }

  remove(name: string): void {
    unlessMissing(() => this.#use(name, {}, ({ path }) => fs.unlinkSync(join(path, name))));
  }

  /** Returns a descriptor of the lock file, which is made if it is missing. */
  openLock(name: string): number {
    const openIn = (dir: Opened): number => {
      if (!fs.lstatSync(join(dir.path, name), { throwIfNoEntry: false })) createLock(dir, name);
      const { fd } = openPlain(dir, name, O_RDWR);
      // A lock file has a second name only if whoever made it has yet to drop its draft.
      const { nlink, size, mode } = fs.fstatSync(fd);
      if (nlink <= 1 || (size === 0 && (mode & 0o777) === SHARED_FILE)) return fd;
      fs.closeSync(fd);
      throw new Error('it is a hard link to another file');
    };
    return this.#use(name, { create: true, inherit: true }, openIn);
  }

  /** Has `listen` bind a socket that only this user and `gid` can open. Call the result once it has closed. */
  async bind(name: string, gid: number | undefined, listen: (path: string) => Promise<unknown>): Promise<() => void> {
    const dir = this.#use(name, { create: true }, ({ path }) => open(path, O_PATH));
    try {
      const path = join(dir.path, name);
      unlessMissing(() => fs.unlinkSync(path));
      // The socket must never exist with wider permissions.
      const umask = process.umask(0o177);
      const listening = listen(path);
      process.umask(umask);
      await listening;
      if (gid !== undefined) shareSocket(path, gid);
      return () => fs.closeSync(dir.fd);
    } catch (error) {
      fs.closeSync(dir.fd);
      throw this.#explain(name, error);
    }
  }

  #use<T>(name: string, options: { create?: boolean; inherit?: boolean }, work: (dir: Opened) => T): T {
    try {
      const kept = this.#staysOpen ? stillAt(this.path) : undefined;
      if (kept) return work(kept);
      const configured = levelsOf(followOwnLinks(this.#base, this.#root));
      let dir = open(this.#root, O_PATH);
      for (const [depth, level] of [...configured, ...this.#names].entries()) {
        dir = closing(dir, (parent) => {
          const path = join(parent.path, level);
          if (!options.create) return enter(path, level);
          if (depth >= configured.length) putAsideUnlessDirectory(path);
          const made = !fs.lstatSync(path, { throwIfNoEntry: false }) && createNew(() => fs.mkdirSync(path, 0o755));
          if (made && options.inherit) closing(enter(path, level), (child) => inheritOwner(parent, child));
          return enter(path, level);
        });
      }
      return this.#staysOpen ? work(keep(this.path, dir)) : closing(dir, work);
    } catch (error) {
      throw this.#explain(name, error);
    }
  }

  #explain(name: string, error: unknown): Error {
    const code = codeOf(error);
    return Object.assign(new Error(`cannot use ${join(this.path, name)}: ${code ?? messageOf(error)}`), { code });
  }
}

function stillAt(path: string): Opened | undefined {
  const kept = keptOpen.get(path);
  if (!kept) return undefined;
  const now = fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
  if (now?.dev === kept.dev && now.ino === kept.ino) return kept.dir;
  forget(path);
  return undefined;
}

function keep(path: string, dir: Opened): Opened {
  const [oldest] = keptOpen.keys();
  if (oldest !== undefined && keptOpen.size >= MAX_KEPT_OPEN) forget(oldest);
  const { dev, ino } = fs.fstatSync(dir.fd, { bigint: true });
  keptOpen.set(path, { dir, dev, ino });
  return dir;
}

function forget(path: string): void {
  const kept = keptOpen.get(path);
  keptOpen.delete(path);
  if (kept) fs.closeSync(kept.dir.fd);
}

/** The path with the links resolved that only root or this user can have made. Any other link stays in it. */
export function followOwnLinks(path: string, root = '/', links = 0): string {
  const isOurs = ({ uid }: fs.Stats): boolean => uid === 0 || uid === process.getuid?.();
  const levels = levelsOf(path);
  let parent = fs.statSync(root);
  for (const depth of levels.keys()) {
    const entryPath = join(root, ...levels.slice(0, depth + 1));
    const entry = fs.lstatSync(entryPath, { throwIfNoEntry: false });
    const isSticky = (parent.mode & 0o1000) !== 0;
    if (!entry || !isOurs(parent) || ((parent.mode & 0o022) !== 0 && !(isSticky && isOurs(entry)))) break;
    if (entry.isSymbolicLink() && links < MAX_LINKS) {
      const target = resolve('/', ...levels.slice(0, depth), fs.readlinkSync(entryPath), ...levels.slice(depth + 1));
      return followOwnLinks(target, root, links + 1);
    }
    if (!entry.isDirectory()) break;
    parent = entry;
  }
  return path;
}

const levelsOf = (path: string): string[] => path.split('/').filter(Boolean);
const isRoot = (): boolean => process.getuid?.() === 0;

function open(path: string, flags: number): Opened {
  const fd = fs.openSync(path, flags);
  return { fd, path: LINUX ? `/proc/self/fd/${fd}` : path };
}

function closing<T>(opened: Opened, work: (opened: Opened) => T): T {
  try {
    return work(opened);
  } finally {
    fs.closeSync(opened.fd);
  }
}

function enter(path: string, level: string): Opened {
  try {
    return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  } catch (error) {
    if (codeOf(error) !== 'ENOTDIR' && codeOf(error) !== 'ELOOP') throw error;
    throw new Error(`"${level}" in its path is no directory, or is a link that another user could have made`);
  }
}

function openPlain(dir: Opened, name: string, flags: number): Opened {
  return closing(open(join(dir.path, name), O_PATH | O_NOFOLLOW), ({ fd, path }) => {
    if (!fs.fstatSync(fd).isFile()) throw new Error('it is not a plain file');
    // Its owner could otherwise stall this with a lease.
    return open(path, flags | O_NONBLOCK);
  });
}

/** Unlike other opened files, a draft keeps its own name as its `path`. */
function draftIn(dir: Opened): Opened {
  const path = join(dir.path, `.${randomUUID()}`);
  const fd = fs.openSync(path, O_WRONLY | O_CREAT | O_EXCL, 0o600);
  fs.fchmodSync(fd, SHARED_FILE);
  return { fd, path };
}

function publish(draft: string, path: string, fill?: () => void): void {
  try {
    fill?.();
    fs.renameSync(draft, path);
  } catch (error) {
    unlessMissing(() => fs.unlinkSync(draft));
    throw error;
  }
}

/** A lock file that Nova's user could not open would fail every attach, so it appears with its owner already set. */
function createLock(dir: Opened, name: string): void {
  closing(draftIn(dir), (draft) => {
    try {
      const { uid, gid } = fs.fstatSync(dir.fd);
      if (isRoot()) fs.fchownSync(draft.fd, uid, gid);
      createNew(() => fs.linkSync(draft.path, join(dir.path, name)));
    } finally {
      fs.unlinkSync(draft.path);
    }
  });
}

function inheritOwner(parent: Opened, child: Opened): void {
  const { uid, gid } = fs.fstatSync(parent.fd);
  // Another of root's directories may have been renamed into its place.
  if (isRoot() && fs.readdirSync(child.path).length === 0) fs.chownSync(child.path, uid, gid);
}

function shareSocket(path: string, gid: number): void {
  const share = (stats: fs.Stats, socket: string): void => {
    if (!stats.isSocket() || stats.nlink !== 1) throw new Error('it was replaced');
    fs.chownSync(socket, -1, gid);
    fs.chmodSync(socket, SHARED_FILE);
  };
  if (LINUX) closing(open(path, O_PATH | O_NOFOLLOW), (socket) => share(fs.fstatSync(socket.fd), socket.path));
  else share(fs.lstatSync(path), path);
}

function putAsideUnlessDirectory(path: string): void {
  if (fs.lstatSync(path, { throwIfNoEntry: false })?.isDirectory() === false) {
    fs.renameSync(path, `${path}.${randomUUID()}.rejected`);
  }
}

/** False if someone else made it first. */
function createNew(create: () => void): boolean {
  try {
    create();
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  }
}

function unlessMissing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}
