// A program instrumented with the OpenTelemetry SDK and its stock OTLP exporter, which the
// standard variables configure. It behaves as cmd/counters does.
'use strict';

const readline = require('node:readline');
const {diag, DiagConsoleLogger, DiagLogLevel} = require('@opentelemetry/api');
const {OTLPMetricExporter} = require('@opentelemetry/exporter-metrics-otlp-proto');
const {defaultResource, detectResources, envDetector} = require('@opentelemetry/resources');
const {MeterProvider, PeriodicExportingMetricReader} = require('@opentelemetry/sdk-metrics');

async function main() {
  diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN);
  const provider = new MeterProvider({
    resource: defaultResource().merge(detectResources({detectors: [envDetector]})),
    readers: [new PeriodicExportingMetricReader({exporter: new OTLPMetricExporter()})],
    views: [{instrumentName: 'orders', aggregationCardinalityLimit: 10000}],
  });
  const orders = provider.getMeter('shop').createCounter('orders');
  let round = 0;
  for await (const line of readline.createInterface({input: process.stdin})) {
    for (let id = 0; id < Number(line); id++) {
      orders.add(id + 1, {id: String(id)});
    }
    await provider.forceFlush().catch(console.error);
    console.log(`round ${++round} done`);
  }
  await provider.shutdown().catch(console.error);
}

main();
