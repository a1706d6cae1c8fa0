// The Python package in hooks/: its checks, its installation, and its connect under native threads.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { isOperation } from '../../../src/contract/nova-operations.ts';
import { FLOWS } from '../../../src/nova-hook/flows.ts';
import { cacheDir } from '../../../src/roles/temporal-binary.ts';
import { ensurePackages } from '../../support/debian.ts';

const TOOLS = join(cacheDir(), 'python-checks');
const PYTHON = '/usr/bin/python3';
const dir = mkdtempSync(join(tmpdir(), 'unmoor-hooks-'));
const run = execa({ cwd: 'hooks', env: { PYTHONDONTWRITEBYTECODE: '1' }, all: true, reject: false });

beforeAll(async () => {
  await ensurePackages(['python3', 'python3-pip', 'python3-setuptools', 'python3-wheel']);
  if (!existsSync(join(TOOLS, 'bin/mypy'))) {
    await execa`micromamba create --yes --quiet --prefix ${TOOLS} --channel conda-forge ruff mypy`;
  }
});
afterAll(() => rmSync(dir, { recursive: true }));

test.for(['ruff check --no-cache', 'ruff format --check --no-cache', 'mypy --cache-dir /dev/null'])(
  '%s passes',
  async (command) => {
    const [tool, ...args] = command.split(' ');
    const { exitCode, all } = await run(join(TOOLS, 'bin', tool), args);
    expect(exitCode, all).toBe(0);
  },
);

test('pip installs it with no dependency, and unmoor-link-nova adds one file to Nova and takes it away', async () => {
  const [source, site] = [join(dir, 'source'), join(dir, 'site')];
  cpSync('hooks', source, { recursive: true });
  const pip = await run`${PYTHON} -m pip install --no-index --no-build-isolation --target ${site} ${source}`;
  expect(pip.exitCode, pip.all).toBe(0);
  expect(existsSync(join(site, 'unmoor_hooks/py.typed'))).toBe(true);

  mkdirSync(join(site, 'nova/virt'), { recursive: true });
  writeFileSync(join(site, 'nova/__init__.py'), '');
  const link = (...args: string[]) => execa(join(site, 'bin/unmoor-link-nova'), args, { env: { PYTHONPATH: site } });
  await link();
  expect(readFileSync(join(site, 'nova/virt/unmoor.py'), 'utf8')).toContain('import UnmoorDriver');
  await link('--remove');
  expect(existsSync(join(site, 'nova/virt/unmoor.py'))).toBe(false);
});

test('without pip, the link script copies the hooks to where Nova is', async () => {
  const site = join(dir, 'distribution');
  mkdirSync(join(site, 'nova/virt'), { recursive: true });
  writeFileSync(join(site, 'nova/__init__.py'), '');
  const python = execa({ cwd: dir, env: { PYTHONPATH: site, PYTHONDONTWRITEBYTECODE: '1' } });
  await python`${PYTHON} ${join(process.cwd(), 'hooks/unmoor_hooks/nova_link.py')}`;
  const { stdout } = await python`${PYTHON} -s -c ${'import unmoor_hooks.nova_volumes as m; print(m.__file__)'}`;
  expect(stdout).toBe(join(site, 'unmoor_hooks/nova_volumes.py'));
});

test('the hook and the worker know the same flows, and agree on which can be failed', async () => {
  const script = `import json; from unmoor_hooks.nova_flows import *
print(json.dumps([sorted({"detach", FAILED_CONNECT, *(row[2] for row in CALLERS + LOCAL_CALLERS)}), sorted(CAN_FAIL)]))`;
  const [flows, canFail] = JSON.parse((await run`${PYTHON} -c ${script}`).stdout);
  expect(flows).toEqual(Object.keys(FLOWS).sort());
  expect(canFail).toEqual(flows.filter(isOperation));
});

test('connects keep the record right under native threads, races and faults', async () => {
  const { exitCode, all } = await run({ env: { PYTHONPATH: '.' } })`${PYTHON} ../test/e2e/system/nova_volumes_test.py`;
  expect(exitCode, all).toBe(0);
});
