import { Histogram } from 'prom-client';
import type { Observer } from '../vmax/unisphere/server.ts';

const latency = new Histogram({
  name: 'unmoor_unisphere_request_seconds',
  help: 'Requests to Unisphere; status is "none" when no reply came',
  labelNames: ['server', 'method', 'status'],
  buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 180],
});

export const timeRequest: Observer = ({ seconds, ...labels }) => latency.observe(labels, seconds);
