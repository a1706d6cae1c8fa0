// One cloud, first with the stock drivers and then with unmoor installed on it.
import { beforeAll, describe } from 'vitest';
import { hookedReports, stockReports } from './cases/field-reports.ts';
import { operations } from './cases/operations.ts';
import { twoHosts } from './cases/two-hosts.ts';
import { unmapsWithoutDisconnect } from './cases/unmaps.ts';
import { useCloud } from './fixture.ts';

const cloud = useCloud(['iscsi', 'spare', 'fc']);

describe('with the stock drivers', () => {
  beforeAll(() => cloud().startStock());
  stockReports(cloud);
});

describe('with the hooks', () => {
  beforeAll(() => cloud().startWithHooks());
  describe('the field reports', () => hookedReports(cloud));
  describe("a server's life", () => operations(cloud));
  describe('an unmap with no disconnect', () => unmapsWithoutDisconnect(cloud));
  describe('two hosts', () => twoHosts(cloud));
});
