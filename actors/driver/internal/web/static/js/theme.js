// The theme follows the system's until the button chooses the other one.

const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? systemTheme();
  for (const plot of document.querySelectorAll("lane-plot")) plot.draw();
}

export function watchTheme() {
  document.getElementById("theme").addEventListener("click", () => {
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (other === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
