// The OpenStack release under test: 2025.1 on Debian 13, or Zed on Debian 12 with UNMOOR_RELEASE=zed.
const chosen = process.env.UNMOOR_RELEASE?.toLowerCase() || '2025.1';
if (chosen !== 'zed' && chosen !== '2025.1') throw new Error(`UNMOOR_RELEASE must be zed or 2025.1, not ${chosen}`);

export const RELEASE: 'Zed' | '2025.1' = chosen === 'zed' ? 'Zed' : '2025.1';
