// The examples of the README and of docs/node.md, as they stand there. CHECKOUT is the repository's root.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import process from 'node:process';
import { test } from 'node:test';
import { compileFunction } from 'node:vm';
import { connectManager, createAccount, managerKey } from 'restante';
import { first, patience, stack } from './stack.js';

/** Runs a page's first example with `names` in scope. Its account lives in the stack's folder. */
async function run(page, { keep, options }, names) {
  const [, code] = /```[jt]s\n(.*?)```/s.exec(await readFile(`${process.env.CHECKOUT}/${page}`, 'utf8'));
  const scope = {
    ...names,
    connectManager,
    async createAccount({ home, ...more }, ...rest) {
      const account = await createAccount(options(basename(home), more), ...rest);
      keep(account.client);
      return account;
    },
  };
  const body = `return (async () => {${code.replace(/^import .*/m, '')}})();`;
  return compileFunction(body, Object.keys(scope))(...Object.values(scope));
}

/** Thrown to leave an example's endless loop. */
const seen = new Error('seen');

test("the README's example draws the message that it sends", async (t) => {
  const secret = randomBytes(32);
  const MANAGER_KEY = await managerKey(secret);
  const app = await stack(t, '--mock-login', '--manager-key', MANAGER_KEY);
  const draw = (rows) => {
    if (rows.some((row) => row.message?.text === 'When will it ship?')) throw seen;
  };
  const auth = { getIdToken: () => Promise.resolve(app.token('alice')) };
  const showOnce = (phrase) => assert.match(phrase, /^(\w+ )+\w+$/);
  await assert.rejects(run('README.md', app, { relay: app.relay, secret, MANAGER_KEY, auth, showOnce, draw }), seen);
});

test("node.md's example sends a file and prints the answer", async (t) => {
  const app = await stack(t);
  const bob = await app.person('bob');
  await bob.connect();
  process.chdir(app.folder);
  await writeFile('report.pdf', 'All is well.');
  const log = (text) => {
    if (text === 'Thanks') throw seen;
  };
  const names = { relay: app.relay, storeKey: randomBytes(32), ...patience(), console: { log } };
  const answer = async () => {
    await first(bob.events(patience()), (event) => event.message?.text === 'Hello');
    await bob.send('alice', { text: 'Thanks' });
  };
  await Promise.all([assert.rejects(run('docs/node.md', app, names), seen), answer()]);
});
