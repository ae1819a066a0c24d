// Writes the request in the JSON file given to the gRPC server at HOST:PORT.
'use strict';

const {readFileSync} = require('node:fs');
const {MetricServiceClient} = require('@google-cloud/monitoring');
const {grpc} = require('google-gax');
const {PassThroughClient} = require('google-auth-library');

async function main(endpoint, file) {
  const [servicePath, port] = endpoint.split(':');
  const request = JSON.parse(readFileSync(file, 'utf8'), (key, value) =>
    key === 'startTime' || key === 'endTime' ? {seconds: Date.parse(value) / 1000} : value
  );
  // With a project and a client that adds no credentials, nothing is looked up.
  const client = new MetricServiceClient({
    servicePath,
    port: Number(port),
    projectId: request.name.replace('projects/', ''),
    sslCreds: grpc.credentials.createInsecure(),
    authClient: new PassThroughClient(),
    'grpc.enable_http_proxy': 0,
  });
  try {
    await client.createTimeSeries(request);
  } finally {
    await client.close();
  }
}

main(...process.argv.slice(2)).catch(error => {
  console.error(error);
  process.exitCode = 1;
});
