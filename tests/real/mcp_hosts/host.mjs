// node host.mjs sdk|task|client URL OPERATION_ID, with the token in COUNTERFOIL_TOKEN.
// Proposes, expects to lose the reply, resends, waits and resends. Prints three answers, one a line.
import { rejects } from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [kind, url, operation_id] = process.argv.slice(2);
const info = { name: "host", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.COUNTERFOIL_TOKEN}` } } };
const [client, Transport] =
  kind === "client"
    ? [new v2.Client(info, { versionNegotiation: { mode: "auto" } }), v2.StreamableHTTPClientTransport]
    : [new Client(info), StreamableHTTPClientTransport];

const refund = { name: "refund", arguments: { operation_id, order: operation_id } };
const status = (wait_seconds) => ({ name: "counterfoil_status", arguments: { operation_id, wait_seconds } });
const print = (value) => console.log(JSON.stringify(value));
const call = async (params) => (await client.callTool(params)).structuredContent;

async function byStatusTool() {
  let answer = await call(refund);
  while (!answer.final) answer = await call(status(25));
  return answer;
}

async function byTask() {
  for await (const event of client.experimental.tasks.callToolStream(refund, undefined, { task: {} })) {
    if (event.type === "error") throw event.error;
    if (event.type === "result") return event.result.structuredContent;
  }
}

await client.connect(new Transport(new URL(url), options));
await client.listTools();
const carryOut = kind === "task" ? byTask : byStatusTool;
await rejects(carryOut);
print(await call(status(0)));
print(await carryOut());
print(await call(refund));
await client.close();
