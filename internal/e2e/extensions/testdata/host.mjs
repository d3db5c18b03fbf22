// An MCP Apps host, made of the official client and bridge. The page's query says where to connect and which tool to draw.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AppBridge, PostMessageTransport, getToolUiResourceUri } from "@modelcontextprotocol/ext-apps/app-bridge";

const query = new URLSearchParams(location.search);
const info = { name: "host", version: "1" };

async function draw() {
  const client = new Client(info, {
    capabilities: { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } } },
    versionNegotiation: { mode: query.get("era") },
  });
  const headers = { Authorization: "Bearer " + query.get("token") };
  await client.connect(new StreamableHTTPClientTransport(new URL(query.get("url")), { requestInit: { headers } }));
  const tool = (await client.listTools()).tools.find((tool) => tool.name === query.get("tool"));
  const page = await client.readResource({ uri: getToolUiResourceUri(tool) });
  const result = await client.callTool({ name: tool.name, arguments: {} });

  const frame = document.querySelector("iframe");
  const bridge = new AppBridge(client, info, { serverTools: {} });
  bridge.oninitialized = () => bridge.sendToolInput({ arguments: {} }).then(() => bridge.sendToolResult(result));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = page.contents[0].text;
}

draw().catch((error) => (document.title = "failed: " + error));
