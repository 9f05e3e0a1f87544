// The page's URL. Its fragment is SECTION?search=TEXT&show=FILTER&question=ID, and is never sent to a server.

const URL_UPDATE_DELAY_MS = 150; // browsers limit the rate of history updates, which a held arrow key would exceed
let urlUpdateTimer;

function parseFragment() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { section, state: Object.fromEntries(new URLSearchParams(query)) };
}

function formatFragment(section, state) {
  const query = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value)));
  return query ? `#${section}?${query}` : `#${section}`;
}

// The navigation links carry the state too, so that following one does not reset the search.
function updateNavigationLinks(state) {
  for (const link of document.querySelectorAll("nav a")) link.href = formatFragment(link.dataset.section, state);
}

function saveState(state) {
  updateNavigationLinks(state);
  clearTimeout(urlUpdateTimer);
  const url = new URL(formatFragment("examples", state), location.href);
  urlUpdateTimer = setTimeout(() => history.replaceState(null, "", url), URL_UPDATE_DELAY_MS);
}

// A browser cannot scroll to a fragment that also has a query.
function followFragment() {
  const { section, state } = parseFragment();
  clearTimeout(urlUpdateTimer);
  updateNavigationLinks(state);
  document.getElementById(section)?.scrollIntoView();
}

// The page stores no path, so the work directory is read from its URL: WORKDIR/report/FINGERPRINT/report.html.
function findWorkDirectory() {
  const match = location.pathname.match(/^(.+)\/report\/[0-9a-f]+\/report\.html$/);
  if (location.protocol !== "file:" || !match) return null;
  try {
    return decodeURIComponent(match[1]);
  } catch {
    return null; // the path is not UTF-8
  }
}
