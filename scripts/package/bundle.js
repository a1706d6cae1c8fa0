// Bundles dist/ and the dependencies that it uses into one flat directory, one level below the package's root.
import { copyFileSync, readdirSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { build } from 'rolldown';
import { nativeModules } from './binaries.js';
import { PackagingError } from './errors.js';

const DIST = resolve('dist');
const WORKER = 'node_modules/@temporalio/worker/lib';
const OWN_URL = /new URL\('([^']+)', import\.meta\.url\)/g;

/** @type {(message: string) => string} A module that fails to load, with this message. */
const refusal = (message) =>
  `import { InputError } from ${JSON.stringify(join(DIST, 'src/util/errors.js'))};
  throw new InputError(${JSON.stringify(message)});`;

/** Modules that the package has in another form, or not at all. */
const REPLACED = {
  'dist/src/cli/demo.js': refusal('this package has no simulators. For the demo, run npm start in a checkout.'),
  'node_modules/@temporalio/testing/lib/index.js': refusal('this package does not download it'),
  [`${WORKER}/workflow/bundler.js`]: refusal('this package runs only its prebuilt workflows'),
  'node_modules/@temporalio/core-bridge/common.js': `exports.requirePrebuilt = () => require('./temporal-core.node');`,
  'node_modules/koffi/src/koffi/src/static.js': `export const loadStatic = () => require('./koffi.node');`,
};

/** Modules that are loaded by name while unmoor runs, so that no import leads the bundler to them. */
function entries() {
  const own = readdirSync(DIST, { recursive: true }).map((name) => join('dist', name));
  const commands = own.filter((file) => dirname(file) === 'dist/src/cli' && file.endsWith('.js'));
  const childProcesses = own.filter((file) => file.endsWith('-main.js'));
  const temporal = [`${WORKER}/workflow/workflow-worker-thread.js`, `${WORKER}/workflow-log-interceptor.js`];
  const files = [...commands, ...childProcesses, ...temporal];
  return Object.fromEntries(files.map((file) => [basename(file, '.js'), resolve(file)]));
}

/**
 * Points a module's references to files at their places in the package.
 * @type {(code: string, id: string, input: Record<string, string>) => string}
 */
function relocateUrls(code, id, input) {
  if (code.replace(OWN_URL, '').includes('import.meta')) {
    throw new PackagingError(`${id} uses import.meta other than in new URL('...', import.meta.url).`);
  }
  return code.replace(OWN_URL, (_, path) => {
    const target = resolve(dirname(id), path);
    const isEntry = Object.values(input).includes(target);
    const moved = isEntry ? `./${basename(target)}` : `../${relative('.', target)}`;
    return `new URL('${moved}', import.meta.url)`;
  });
}

/**
 * @param {string} dir
 * @returns {Promise<string[]>} The source files whose code is in the bundle.
 */
export async function bundle(dir) {
  const input = entries();
  const unused = new Set(Object.keys(REPLACED));
  const plugin = {
    name: 'unmoor',
    load(id) {
      unused.delete(relative('.', id));
      return REPLACED[relative('.', id)];
    },
    transform: (code, id) => (id.startsWith(DIST) ? relocateUrls(code, id, input) : undefined),
  };
  const { output } = await build({
    input,
    platform: 'node',
    // Modules keep their names even if node_modules is a link.
    resolve: { symlinks: false },
    external: /\.node$/,
    makeAbsoluteExternalsRelative: false,
    plugins: [plugin],
    transform: { define: { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename' } },
    // Temporal names a failure's type after its class.
    output: { dir, format: 'esm', keepNames: true, comments: false },
  });
  if (unused.size > 0) throw new PackagingError(`these modules have moved: ${[...unused].join(', ')}.`);

  const assets = {
    ...nativeModules(),
    'mappings.wasm': 'node_modules/source-map/lib/mappings.wasm',
    'workflow-bundle.js': 'dist/workflow-bundle.js',
  };
  for (const [name, source] of Object.entries(assets)) copyFileSync(source, join(dir, name));
  return output.flatMap((chunk) => chunk.moduleIds ?? []);
}
