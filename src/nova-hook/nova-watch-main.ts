// Prints what NovaWatch wants to know, from a process that the worker can give up on.
import { findNova, loadsHook } from './nova-process.ts';

const [program = '', ...gids] = process.argv.slice(2);
const nova = findNova(program, gids.map(Number));
process.stdout.write(JSON.stringify(nova ? { ...nova, hooked: loadsHook(nova) } : null));
