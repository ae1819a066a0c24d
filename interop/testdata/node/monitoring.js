// Exports one counter with Google's OpenTelemetry exporter for Cloud Monitoring, which insists
// on https and a token. Run it under `tsgate emulate`: only the endpoint and project are set here.
'use strict';

const {MetricExporter} = require('@google-cloud/opentelemetry-cloud-monitoring-exporter');
const {diag, DiagConsoleLogger, DiagLogLevel} = require('@opentelemetry/api');
const {MeterProvider, PeriodicExportingMetricReader} = require('@opentelemetry/sdk-metrics');

diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN);
const exporter = new MetricExporter({
  projectId: process.argv[2],
  apiEndpoint: new URL(process.env.TSGATE_HTTP_ENDPOINT).host,
});
const provider = new MeterProvider({readers: [new PeriodicExportingMetricReader({exporter})]});
const orders = provider.getMeter('shop').createCounter('orders');
for (const id of ['a', 'b', 'c']) {
  orders.add(1, {id});
}
provider.shutdown();
