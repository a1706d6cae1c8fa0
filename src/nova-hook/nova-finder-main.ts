// NovaFinder's child process. It prints the running nova-compute as JSON, or null.
import { findNova, loadsHook } from './nova-process.ts';

const [program = '', ...gids] = process.argv.slice(2);
const nova = findNova(program, gids.map(Number));
process.stdout.write(JSON.stringify(nova ? { ...nova, hooked: loadsHook(nova) } : null));
