"""What a fit returns: coefficients, and what can be inferred about them."""
