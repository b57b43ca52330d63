// A service worker that adds the browser's key to the dashboard's requests.
//
// A cookie cannot hold the key, because a browser sends cookies to every port of a host. This
// worker and its storage belong to one port.

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("message", (event) => event.waitUntil(clients.claim()));

addEventListener("fetch", (event) => {
  if (needsKey(event.request)) event.respondWith(sendWithKey(event.request));
});

function needsKey(request) {
  const { origin, pathname } = new URL(request.url);
  if (origin !== location.origin || pathname.startsWith("/static/")) return false;
  // Only our own pages fetch through this worker, but any site can navigate through it. That may
  // show the user a page, and may neither post a form nor fill a frame.
  if (request.mode !== "navigate") return true;
  return request.method === "GET" && request.destination === "document";
}

async function sendWithKey(request) {
  const key = await caches.match("/key", { cacheName: "sign-in" });
  const headers = new Headers(request.headers);
  if (key) headers.set("crystal-key", await key.text());
  return fetch(new Request(request, { headers, mode: "same-origin" }));
}
