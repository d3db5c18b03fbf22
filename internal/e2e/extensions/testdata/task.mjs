// Runs server-everything's task tool with the official client, while a second caller tries to reach the task.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";

const { URL: url, TOOL: name, OWNER, OTHER } = process.env;

async function connect(token) {
  const client = new Client({ name: "tasks", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: "Bearer " + token } } }));
  await client.listTools();
  return client;
}

const [owner, other] = [await connect(OWNER), await connect(OTHER)];
const attempt = (what, request) => request.then(() => console.log(what, "passed"), (error) => console.log(what, "refused", error.code));
for await (const message of owner.experimental.tasks.callToolStream({ name, arguments: { topic: "the vault SEKRET-1" } })) {
  if (message.type === "taskCreated") {
    const id = message.task.taskId;
    await attempt("get", other.experimental.tasks.getTask(id));
    await attempt("result", other.experimental.tasks.getTaskResult(id, CallToolResultSchema));
    await attempt("cancel", other.experimental.tasks.cancelTask(id));
    console.log("the other lists", (await other.experimental.tasks.listTasks()).tasks.length);
    console.log("the owner lists it", (await owner.experimental.tasks.listTasks()).tasks.some((task) => task.taskId === id));
  } else if (message.type !== "taskStatus") {
    console.log(message.type, message.result?.content[0].text ?? message.error);
  }
}
await Promise.all([owner.close(), other.close()]);
