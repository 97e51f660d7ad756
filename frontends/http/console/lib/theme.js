// Light or dark: the system's choice, unless the user has chosen the other.

const CHOICE = "ramjet.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

function systemTheme() {
  return systemIsDark.matches ? "dark" : "light";
}

function apply() {
  root.dataset.theme = localStorage.getItem(CHOICE) ?? systemTheme();
  root.dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  if (other === systemTheme()) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, other);
  apply();
}

export function onThemeChange(listener, signal) {
  root.addEventListener("themechange", listener, { signal });
}

systemIsDark.addEventListener("change", apply);
apply();
