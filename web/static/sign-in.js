// Runs on the locked page. It trades a link's code for the key that key-worker.js sends.

const workers = navigator.serviceWorker;

async function signIn(code) {
  const answer = await fetch(`/sign-in?${new URLSearchParams({ code })}`, { method: "POST" });
  if (!answer.ok) return; // the link was used before, perhaps by this very browser
  const storage = await caches.open("sign-in");
  await storage.put("/key", new Response(await answer.text()));
  await workers.register("/static/key-worker.js", { scope: "/" });
  await workers.ready;
}

// A forced reload goes round the worker, and so arrives here although the browser has the key.
async function rejoinWorker() {
  const registration = await workers?.getRegistration();
  if (!registration?.active || workers.controller) return;
  workers.addEventListener("controllerchange", () => location.reload());
  registration.active.postMessage("claim");
}

if (location.pathname === "/sign-in") {
  const notice = document.querySelector("main");
  notice.hidden = true;
  try {
    await signIn(new URLSearchParams(location.search).get("code"));
    location.replace("/");
  } catch {
    notice.querySelector(".no-worker").hidden = false;
    notice.hidden = false;
  }
} else {
  await rejoinWorker();
}
