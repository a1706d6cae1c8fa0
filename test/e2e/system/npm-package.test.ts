import { cpSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, test } from 'vitest';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-package-'));
afterAll(() => rmSync(dir, { recursive: true, force: true }));

// `npm run` passes its own settings down, which a user's shell doesn't have.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD$)/.test(name)));
const run = execa({ cwd: dir, env, extendEnv: false });

async function tarball() {
  const { stdout } = await run({ cwd: '.' })`npm pack --silent --pack-destination ${dir}`;
  return join(dir, stdout.trim());
}

/** A repository of the files as they are now, committed or not. */
async function gitUrl() {
  const repository = join(dir, 'repository');
  const { stdout: files } = await execa({ lines: true })`git ls-files --cached --others --exclude-standard`;
  for (const file of files.filter(existsSync)) cpSync(file, join(repository, file));
  const git = run({ cwd: repository });
  await git`git init`;
  await git`git add --all`;
  await git`git -c user.name=test -c user.email=test@localhost commit --message package`;
  return `git+file://${repository}`;
}

test.concurrent.for([
  ['tarball', tarball],
  ['git', gitUrl],
] as const)('npm install -g from %s gives a working unmoor', { timeout: 600_000 }, async ([name, source]) => {
  const prefix = join(dir, name);
  await run`npm install --global --prefer-offline --prefix ${prefix} ${await source()}`;
  const home = join(prefix, 'lib/node_modules/unmoor');
  const shipped = ['dist/workflow-bundle.js', 'hooks/pyproject.toml', 'docker-compose.yml', 'docs/runbook.md'];
  const deployed = ['Dockerfile', 'Dockerfile.dockerignore', 'systemd/unmoor-host.service', 'monitoring/alerts.yml'];
  const files = [...shipped, ...deployed.map((file) => `deploy/${file}`)];
  expect(files.filter((file) => !existsSync(join(home, file)))).toEqual([]);

  const unmoor = join(prefix, 'bin/unmoor');
  expect((await run`${unmoor} --help`).stdout).toContain('Exit codes');
  expect(JSON.parse((await run`${unmoor} demo --exit --json`).stdout)).toMatchObject({ state: 'done' });
});
