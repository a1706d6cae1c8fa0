// Run by npm before it packs unmoor or installs it from git.
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import './setup.js';

// For `npm install -g git+...`, npm prepares its temporary clone with a nested install that inherits -g. That installs
// no dependencies, and leaves a link to the clone where the package belongs, which dangles once the clone is removed.
// The outer npm runs this script again just before it unpacks, and that is when the link is undone. It unpacks nothing
// else meanwhile only because package.json has a bundled dependency.
const installed = join(process.env.npm_config_global_prefix ?? '', 'lib/node_modules/unmoor');
const inOuterNpm = basename(process.cwd()).startsWith('git-clone') && !process.env._PACOTE_NO_PREPARE_;
const linked = lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink();
if (inOuterNpm && linked && realpathSync(installed) === process.cwd()) {
  unlinkSync(installed);
  mkdirSync(installed);
}
