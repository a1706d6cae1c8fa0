// The licences of the code that a package carries.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { nodeLicence } from './binaries.js';

const PACKAGE_DIR = /(?:node_modules\/(?:@[\w.-]+\/)?[\w.-]+\/)+/g;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

/**
 * @param {string[]} bundled The source files in the bundle.
 * @returns {string}
 */
export function notices(bundled) {
  // The workflow bundle names each of its source files.
  const paths = [...bundled.map((file) => relative('.', file)), readFileSync('dist/workflow-bundle.js', 'utf8')];
  const dirs = new Set(paths.flatMap((text) => text.match(PACKAGE_DIR) ?? []));
  const sections = [`Node.js ${process.versions.node}\n\n${nodeLicence()}`, ...[...dirs].sort().map(noticeOf)];
  const heading = 'unmoor is licensed under Apache-2.0. This package also holds the following software.\n';
  return [heading, ...sections].join(`\n${'='.repeat(79)}\n`);
}

/** @type {(dir: string) => string} */
function noticeOf(dir) {
  const { name, version, license } = JSON.parse(readFileSync(join(dir, 'package.json'), 'utf8'));
  const files = readdirSync(dir).filter((file) => NOTICE_FILE.test(file));
  const texts = files.map((file) => readFileSync(join(dir, file), 'utf8'));
  return [`${name} ${version} (${license})\n`, ...texts].join('\n');
}
