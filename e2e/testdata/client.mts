import createClient from "openapi-fetch";
import type { components, paths } from "./postern.mjs";

declare const process: { argv: string[] };
type Schemas = components["schemas"];

const [baseUrl, token, url] = process.argv.slice(2);
const postern = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

function must<T>({ data, error }: { data?: T; error?: Schemas["Problem"] }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const created = must(await postern.POST("/v1/endpoints", {
  body: { org: "acme", name: "shop", url, scheme: "ed25519", filter: "data.amount > 1000" },
}));
const changed = must(await postern.PATCH("/v1/endpoints/{id}", {
  params: { path: { id: created.id } },
  body: { ...created, name: "renamed", filter: null, oauth2: null, event_types: null },
}));
console.log(changed.name, changed.retry_schedule.length, changed.filter);

const published = must(await postern.POST("/v1/events", {
  body: { org: "acme", type: "order.paid", id: "evt_1", data: { amount: 250 } },
}));
for (const event of must(await postern.GET("/v1/events", { params: { query: { org: "acme", limit: 10 } } })).items) {
  console.log(event.id, event.type);
}

let delivered: Schemas["DeliveryRow"][] = [];
for (let tries = 0; tries < 1200 && delivered.length < published.deliveries.length; tries++) {
  await new Promise((resolve) => setTimeout(resolve, 50));
  delivered = must(await postern.GET("/v1/deliveries", { params: { query: { status: "delivered" } } })).items;
}
const status: "pending" | "retrying" | "delivered" | "failed" | "cancelled" = delivered[0].status;
console.log(delivered.length, status);

// @ts-expect-error There is no such status.
const { error } = await postern.GET("/v1/endpoints", { params: { query: { status: "delivered" } } });
console.log(error?.code);
