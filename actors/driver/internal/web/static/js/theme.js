// The theme follows the system's until the button chooses the other one. This is not a module, so
// that it runs before anything is painted.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");

  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? systemTheme();
    for (const plot of document.querySelectorAll("lane-plot")) plot.draw();
  };

  addEventListener("click", ({ target }) => {
    if (target.id !== "theme") return;
    const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (other === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
