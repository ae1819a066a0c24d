// A Node cluster of four, with the stock SDK and no instance id. The primary hands out 400
// orders in turn, as it would requests. Each worker exports on a timer and when it ends.
'use strict';

const cluster = require('node:cluster');
const {once} = require('node:events');
const {setTimeout: sleep} = require('node:timers/promises');

async function primary() {
  const workers = Array.from({length: 4}, () => cluster.fork());
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  for (let order = 0; order < 400; order++) {
    const worker = workers[order % workers.length];
    worker.send('order');
    await once(worker, 'message');
    await sleep(20);
  }
  workers.forEach((worker) => worker.send('stop'));
}

function worker() {
  const {OTLPMetricExporter} = require('@opentelemetry/exporter-metrics-otlp-proto');
  const {MeterProvider, PeriodicExportingMetricReader} = require('@opentelemetry/sdk-metrics');
  const reader = new PeriodicExportingMetricReader({exporter: new OTLPMetricExporter(), exportIntervalMillis: 3000});
  const provider = new MeterProvider({readers: [reader]});
  const meter = provider.getMeter('shop');
  const orders = meter.createCounter('orders');
  const waits = meter.createHistogram('waits');
  process.on('message', async (message) => {
    if (message === 'stop') {
      await provider.shutdown();
      process.disconnect();
      return;
    }
    orders.add(1);
    waits.record(cluster.worker.id);
    process.send('done');
  });
  process.send('ready');
}

cluster.isPrimary ? primary() : worker();
